"""How likely a proposal is to be right: a logistic model of where it came from and how sure its model was."""

import math
import re
from collections.abc import Sequence

from omnimem.answer.evidence import Evidence
from omnimem.answer.inquiry import Inquiry
from omnimem.answer.proposals import Proposal
from omnimem.media.captions import TAG_MARK

WEIGHTS = {
    "any": -0.8,
    "another agrees": 0.8,
    "the best hit is relevant": 0.4,
    "echoes the question": -0.7,
    "seen with doubt": -3.1,
    "seen at length": 0.6,
    "seen in the best hit": 1.6,
    "seen where the words are relevant": 1.2,
    "seen in a video": -1.4,
    "seen in print": -1.3,
    "seen, and a name": -2.1,
    "read with doubt": -2.3,
    "read alone": -0.5,
    "read where the picture is described": 1.3,
    "read beside a picture": 0.4,
    "quoted": 0.6,
    "quoted beside a picture": -2.8,
    "quoted from speech": 2.0,
}
"""`scripts/fit_answers.py` fits these; docs/answers.md says how."""

_STEM_LETTERS = 5


def chance(inquiry: Inquiry, evidence: Evidence, proposal: Proposal, rivals: Sequence[Proposal]) -> float:
    odds = sum(WEIGHTS[name] * value for name, value in signs(inquiry, evidence, proposal, rivals).items())
    return (1 + math.tanh(odds / 2)) / 2


def signs(inquiry: Inquiry, evidence: Evidence, proposal: Proposal, rivals: Sequence[Proposal]) -> dict[str, float]:
    """What speaks for and against a proposal. Each sign is about 1 where it applies fully."""
    words, bearing, best = _stems(proposal.text), inquiry.bearing(proposal.hit), inquiry.bearing(0)
    length = len(proposal.text.split())
    doubt = -max(-10.0, math.log(proposal.confidence + 1e-9)) / 3 / math.sqrt(length)
    found = {
        "any": 1.0,
        "another agrees": max((_overlap(words, _stems(one.text)) for one in rivals if one is not proposal), default=0),
        "the best hit is relevant": min(2.0, max(best.odds / 5 + 2, best.perceived) / 2),
        "echoes the question": _overlap(words, _stems(inquiry.question)),
    }
    if proposal.picture and proposal.picture.media:
        return found | {
            "seen with doubt": doubt,
            "seen at length": math.log(length),
            "seen in the best hit": float(proposal.hit == 0),
            "seen where the words are relevant": min(1.0, max(0.0, (bearing.odds + 11) / 5)),
            "seen in a video": float(proposal.picture.media.modality == "video"),
            "seen in print": proposal.confidence * bool(proposal.picture.media.ocr),
            "seen, and a name": float(any(word[0].isupper() for word in proposal.text.split()[1:])),
        }
    extracts = evidence.extracts[proposal.hit]
    quoted = _overlap(words, _stems(" ".join(one.text for one in extracts if not one.text.startswith(TAG_MARK))))
    heard = [one.media.transcript or "" for one in extracts if one.media]
    described = min(3.0, bearing.perceived) / 2
    # Where the words name an occasion and come with a picture, the answer tends to be in the picture.
    beside_picture = any(one.index == proposal.hit for one in evidence.exhibits) * max(0.0, 1 - described)
    return found | {
        "read with doubt": doubt,
        "read alone": float(proposal.way == "alone"),
        "read where the picture is described": described,
        "read beside a picture": beside_picture,
        "quoted": quoted,
        "quoted beside a picture": quoted * beside_picture,
        "quoted from speech": float(any(proposal.text.casefold() in text.casefold() for text in heard)),
    }


def _stems(text: str) -> set[str]:
    words = re.findall(r"\w+", text.casefold())
    return {word[:_STEM_LETTERS] for word in words if len(word) > 3 or word.isdigit()} or set(words)


def _overlap(words: set[str], others: set[str]) -> float:
    return len(words & others) / max(1, len(words))
