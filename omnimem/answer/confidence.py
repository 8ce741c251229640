"""How often a proposal with these signs is right: a logistic model. docs/answers.md has its calibration."""

import math

from omnimem.answer.inquiry import Proposal

WEIGHTS = {
    "a file": -2.1,
    "a file as described": 0.6,
    "a file well ahead": 1.8,
    "a list": -1.4,
    "beside a picture": -0.8,
    "checked": 0.2,
    "checked in parts": 1.1,
    "checked surely": 1.2,
    "checked where the words are relevant": 0.6,
    "counted": 1.5,
    "counted as described": 0.9,
    "counted where the words are relevant": 0.9,
    "dated": -0.8,
    "dated as described": 0.9,
    "dated as recalled": 0.3,
    "dated in dispute": -1.1,
    "dated where the words are relevant": 0.7,
    "dated with doubt": -1.1,
    "doubt": -1.3,
    "echoes the question": -1.9,
    "followed by a value of another sort": -0.8,
    "followed by a value of its sort": -2.7,
    "follows a value of another sort": -2.9,
    "follows a value of its sort": 0.0,
    "hesitation": -0.9,
    "its picture is described": 0.9,
    "no name where one is asked": -0.8,
    "picked": 0.6,
    "picked from the evidence": 1.0,
    "picked surely": 0.7,
    "picked where the words are relevant": 2.0,
    "read": -0.4,
    "seen": 1.1,
    "seen in a video": -0.5,
    "seen in print": 0.8,
    "seen in the best hit": 0.6,
    "seen where the words are relevant": 0.5,
    "seen with hesitation": -1.9,
    "share of its hit": 0.9,
    "summarised": 0.8,
    "summed": 0.9,
    "summed with doubt": -0.9,
}
"""`scripts/fit_answers.py` fits these."""


def confidence(proposal: Proposal) -> float:
    odds = sum(WEIGHTS[name] * value for name, value in proposal.signs.items())
    return round((1 + math.tanh(odds / 2)) / 2, 2)
