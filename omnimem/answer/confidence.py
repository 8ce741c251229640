"""How often a proposal with these signs is right: a logistic model. docs/answers.md has its calibration."""

import math

from omnimem.answer.inquiry import Proposal

WEIGHTS = {
    "a file": -1.4,
    "a file among others like it": -0.5,
    "a file as described": 0.4,
    "a file as recalled": 0.7,
    "a file well ahead": 0.9,
    "a list": 0.3,
    "beside a picture": -0.7,
    "checked": 0.0,
    "checked in parts": 1.3,
    "checked surely": 1.7,
    "checked where the words are relevant": 0.6,
    "counted": 2.3,
    "counted as described": 1.1,
    "counted where the words are relevant": 1.0,
    "dated": -1.6,
    "dated as described": 1.2,
    "dated as recalled": 1.0,
    "dated in dispute": -0.5,
    "dated where the words are relevant": 0.8,
    "dated with doubt": -1.2,
    "dated with more doubt than its rival": -1.0,
    "doubt": -1.0,
    "doubt alone": -0.3,
    "echoes the question": -2.5,
    "followed by a value of its sort": -3.2,
    "follows a value of its sort": 1.4,
    "foremost in time": 2.5,
    "found only alone": -0.7,
    "hesitation": -0.8,
    "in order": 0.9,
    "its picture is described": 0.9,
    "listed with doubt": 0.2,
    "no name where one is asked": -1.3,
    "not found alone": -0.5,
    "outdone in time": -3.0,
    "picked": 0.6,
    "picked from the evidence": 1.2,
    "picked surely": 0.8,
    "picked where the words are relevant": 2.7,
    "read": -0.3,
    "read beside a total": -0.8,
    "read where it must be worked out": -0.4,
    "rivalled": -1.1,
    "seen": 1.6,
    "seen in a video": -1.2,
    "seen in print": 0.4,
    "seen in the best hit": 0.4,
    "seen where the words are relevant": 0.3,
    "seen with hesitation": -1.7,
    "share of its hit": 0.6,
    "subtracted": 1.9,
    "summarised": 1.0,
    "summed": 1.8,
    "things counted": 2.1,
    "unclear statements": -0.7,
}
"""`scripts/fit_answers.py` fits these."""


def confidence(proposal: Proposal) -> float | None:
    if proposal.fault or proposal.signs is None:
        return 0.0 if proposal.fault else None
    odds = sum(WEIGHTS.get(name, 0) * value for name, value in proposal.signs.items())
    return round((1 + math.tanh(odds / 2)) / 2, 2)
