"""Questions whose answer is picked rather than read: one of their own options, or one of the stored files."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

import numpy as np

from omnimem.answer.embedded.passages import Inquiry, as_text, passages
from omnimem.answer.proposals import Proposal
from omnimem.answer.steps import Work
from omnimem.base.types import Hit, Match
from omnimem.context.snippets import stems
from omnimem.protocols import Prompt
from omnimem.recall.channels import affinity
from omnimem.recall.hits import distinct_hits
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_OPTION = re.compile(r"(?:^|(?<=\s))\(?([A-Ha-h])(?:\)|\.(?=\s))\s*")
_PICK = "{passage}\n\nQuestion: {stem}\nOptions:\n{options}\nAnswer with the letter of the right option."
_TOKENS = 640
_UNSTATED_CONFIDENCE = 0.6
_WORDS_WEIGHT, _LEAST_SHARE = 0.15, 1e-4
_BY_CHANCE = 4.0  # a large store always has something that is somewhat like a description
_NEXT_SENTENCE = re.compile(r"(?<=[.?])\s+(?=[A-Z])")
_ASKING_FOR_IT = re.compile(
    r"(?i)^.*?\b(?:photo|picture|image|screenshot|video|recording|file)\b"
    r"(?: (?:of|that|which|shows?|with|has|is|this))*\W*"
)


def options_of(question: str) -> tuple[str, dict[str, str]]:
    """Return the question before its lettered options, and the options by letter. Each ends with its line."""
    marks: list[re.Match[str]] = []
    for mark in _OPTION.finditer(question):
        marks = [mark] if mark[1].upper() == "A" else marks + [mark] * (mark[1].upper() == ascii_uppercase[len(marks)])
    if len(marks) < 2 or not question[: marks[0].start()].strip():
        return question, {}
    ends = [*(mark.start() for mark in marks[1:]), len(question)]
    texts = (question[mark.end() : end].partition("\n")[0].strip(" ,;?") for mark, end in zip(marks, ends, strict=True))
    return question[: marks[0].start()].strip(), dict(zip(ascii_uppercase, texts, strict=False))


def pick_option(tables: Tables, models: Models, decoder: DecodePool, inquiry: Inquiry) -> Work[list[Proposal]]:
    """Propose the option that the reader chooses."""
    stem, options = options_of(inquiry.question)
    if not (found := passages(tables, models, decoder, inquiry, inquiry.hits, _TOKENS)):
        return []
    lines = "\n".join(f"{letter}. {text}" for letter, text in options.items())
    prompt = Prompt(
        [_PICK.format(passage=as_text(found), stem=found[0].reworded(stem), options=lines)],
        max_tokens=4,
        choices=(*options,),
    )
    [reply] = yield "reader", [prompt]
    if (letter := reply.text.strip("( ")[:1]) not in options:
        return []
    own = stems(options[letter]) - stems(stem) or stems(options[letter])
    source = max(found, key=lambda one: len(own & stems(one.text)))
    features = {
        "picked": 1.0,
        "picked surely": _UNSTATED_CONFIDENCE if reply.confidence is None else reply.confidence,
        "picked from the evidence": len(own & stems(as_text(found))) / len(own) if own else 0.5,
        "picked where the words are relevant": inquiry.text_relevance,
    }
    return [Proposal(f"{letter}. {options[letter]}", [(source.hit, [])], features)]


def pick_file(tables: Tables, models: Models, inquiry: Inquiry) -> list[Proposal]:
    """Propose the file that the question describes best: mostly by its look or sound, a little by its words."""
    described = _ASKING_FOR_IT.sub("", _NEXT_SENTENCE.split(inquiry.topic)[0], count=1).strip(" ?.") or inquiry.topic
    more = inquiry.search(described) if inquiry.search else []
    hits = distinct_hits(sorted([*inquiry.hits, *more], key=lambda hit: hit.score))
    if not (hits := [hit for hit in hits if hit.record.media]):
        return []
    [perceived] = affinity(tables, models, [described], hits)[1]
    values = perceived + _WORDS_WEIGHT * np.log([max(inquiry.share(hit), _LEAST_SHARE) for hit in hits])
    best, *others = np.argsort(-values, kind="stable").tolist()
    match = next(_files(hits[best]))
    assert match.media is not None
    beyond = (perceived - _BY_CHANCE * inquiry.relevance.chance).clip(max=3)
    features = {
        "a file": 1.0,
        "a file as described": float(beyond[best]),
        "a file among others like it": float(beyond[others].max(initial=0)),
        "a file well ahead": min(2.0, float(values[best] - values[others[0]])) if others else 2.0,
        "a file as recalled": float(hits[best].record.id == inquiry.hits[0].record.id),
    }
    return [Proposal(match.media.name, [(hits[best], [match])], features)]


def _files(hit: Hit) -> Iterator[Match]:
    yield from (match for match in hit.matches if match.media)
    yield from (Match(item, None, None, item.caption or "") for item in hit.record.media)
