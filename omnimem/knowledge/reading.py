"""What the knowledge layer asks the reader. Its replies are the only judgments made of a sentence's meaning."""

import re
from collections.abc import Iterable, Sequence

from more_itertools import chunked

from omnimem.base.prompts import REFUSAL, reading_prompt
from omnimem.knowledge.words import capitalised
from omnimem.protocols import Prompt, Reply
from omnimem.runtime.models import Models

TOPICS = ("health", "instruction", "family", "home", "work", "likes")

_LASTING = "{}\n\nIs this permanent or temporary?"
_ONGOING = (
    "{}\n\nIs this a one-time occasion or an ongoing situation?\nOPTIONS:\n- ongoing situation\n- one-time occasion"
)
_SORT = (
    '"{}"\n\nWhat kind of sentence is this?\nOPTIONS:\n- habit\n- fact about the speaker\n- preference\n- instruction\n'
    "- event\n- plan\n- wish\n- greeting\n- compliment"
)
_SORTS = ("habit", "fact", "preference", "instruction", "event", "plan", "wish", "greeting", "compliment")
_TOPIC = (
    "{}\n\nWhat does this tell us about {}?\nOPTIONS:\n- medical needs or diet\n- relatives or pets\n"
    "- location or home\n- job or studies\n- likes or dislikes\n- opinions or feelings"
)
_TOPICS = {"medical": "health", "relatives": "family", "location": "home", "job": "work", "likes": "likes"}
_NAME = '{}\n\nWhat is "{}" here?\nOPTIONS:\n- organization\n- project\n- something else'
_ASKING_FOR = (
    "Determine the question that you might have asked to get back the following answer for the given context\n"
    "Context: {}\nAnswer: {}\nQuestion:"
)
_ASKING = (
    "Turn this statement into a question that starts with What, Where, Who, When, Which or How.\n\n"
    "Statement: {}\nQuestion:"
)
_FOLLOWS = (
    '{}\n\nBased on the paragraph above can we conclude that "{}"?\n\nOPTIONS:\n- Yes\n- It\'s impossible to say\n- No'
)
_IS_OF_KIND = 'An entry in a calendar says: "{}"\n\nIs this entry about a {}?\nOPTIONS:\n- yes\n- no'
_PURPOSE = (
    '"{}"\n\nWhat does this message ask for?\nOPTIONS:\n- advice or a suggestion\n- writing or explaining something\n'
    "- planning\n- trivia or arithmetic\n- nothing, it is chat"
)
_PURPOSES = ("advice", "writing", "planning", "trivia", "nothing")
_FIGURE = re.compile(r"[$£€]?\d(?:[\d:.,]*\d)?")
_BATCH, _QUESTION_TOKENS, _ANSWER_TOKENS = 16, 16, 8
_UNSTATED_CONFIDENCE, _UNSTATED_DOUBT = 0.9, 0.02


def lasting(models: Models, sentences: Sequence[str]) -> list[float]:
    """The chance that what each says will last."""
    return _chances(models, map(_LASTING.format, sentences), "permanent", "temporary")


def ongoing(models: Models, sentences: Sequence[str]) -> list[float]:
    """The chance that each tells how things are, and not of one occasion."""
    return _chances(models, map(_ONGOING.format, sentences), "ongoing", "one-time")


def sorts(models: Models, sentences: Sequence[str]) -> list[str]:
    return [choice for choice, _ in _chosen(models, map(_SORT.format, sentences), _SORTS)]


def topics(models: Models, sentences: Sequence[tuple[str, str]]) -> list[str]:
    """For each sentence and its speaker's name. It is empty for an opinion or a feeling."""
    found = _chosen(models, (_TOPIC.format(*one) for one in sentences), (*_TOPICS, "opinions"))
    return [_TOPICS.get(choice, "") for choice, _ in found]


def name_kinds(models: Models, mentions: Sequence[tuple[str, str]]) -> list[str]:
    """For each sentence and a name in it: "organisation", "project" or "other"."""
    found = _chosen(models, (_NAME.format(*one) for one in mentions), ("organization", "project", "something"))
    return [{"organization": "organisation", "project": "project"}.get(choice, "other") for choice, _ in found]


def questions(models: Models, sentences: Sequence[tuple[str, str]]) -> list[str]:
    """For each sentence and its speaker's name, a question that it answers: about its last figure or other name."""

    def prompt(sentence: str, speaker: str) -> Prompt:
        told = [*(one for one in capitalised(sentence) if one != speaker), *_FIGURE.findall(sentence)]
        text = _ASKING_FOR.format(sentence, told[-1]) if told else _ASKING.format(sentence)
        return Prompt([text], max_tokens=_QUESTION_TOKENS)

    replies = _complete(models, (prompt(*one) for one in sentences))
    return [reply.text if reply.text.endswith("?") else "" for reply in replies]


def answers(models: Models, asked: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
    """For each text and a question, the answer, and the chance that the text holds none."""
    replies = _complete(models, (reading_prompt(*one, _ANSWER_TOKENS) for one in asked))
    doubts = (1.0 if REFUSAL in one.text.casefold() else one.doubt for one in replies)
    return [
        (one.text.strip(" ."), _UNSTATED_DOUBT if doubt is None else doubt)
        for one, doubt in zip(replies, doubts, strict=True)
    ]


def denials(models: Models, pairs: Sequence[tuple[str, str]]) -> list[float]:
    """The chance that the first of each pair says that the second is not so."""
    found = _chosen(models, (_FOLLOWS.format(*pair) for pair in pairs), ("Yes", "It", "No"))
    return [chance * (choice == "No") for choice, chance in found]


def fitting(models: Models, kind: str, events: Sequence[str]) -> list[float]:
    """The chance that each event of a calendar is of this kind, such as "dentist appointment"."""
    return _chances(models, (_IS_OF_KIND.format(event, kind) for event in events), "yes", "no")


def asks_for_help(models: Models, message: str) -> bool:
    """Whether it wants advice, a plan or a text, and not a fact or nothing."""
    [(choice, _)] = _chosen(models, [_PURPOSE.format(message)], _PURPOSES)
    return choice in _PURPOSES[:3]


def _chances(models: Models, texts: Iterable[str], choice: str, other: str) -> list[float]:
    found = _chosen(models, texts, (choice, other))
    return [{choice: chance, other: 1 - chance}.get(chosen, 0.0) for chosen, chance in found]


def _chosen(models: Models, texts: Iterable[str], choices: tuple[str, ...]) -> list[tuple[str, float]]:
    """A reply that is none of the choices gives an empty one."""
    found = []
    for reply in _complete(models, (Prompt([text], choices=choices) for text in texts)):
        choice = next((one for one in choices if reply.text.casefold().startswith(one.casefold())), "")
        found.append((choice, _UNSTATED_CONFIDENCE if reply.confidence is None else reply.confidence))
    return found


def _complete(models: Models, prompts: Iterable[Prompt]) -> list[Reply]:
    """Without a reader, every reply is a refusal."""
    waiting = list(prompts)
    if not models.enabled("reader"):
        return [Reply(REFUSAL)] * len(waiting)
    replies: list[Reply] = []
    for batch in chunked(waiting, _BATCH):
        models.precedence.give_way()
        replies += models.reader.complete(batch)
    return replies
