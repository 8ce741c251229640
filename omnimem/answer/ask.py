"""Recall the evidence, and hand it to the configured answerer."""

from collections.abc import Sequence
from datetime import date

from omnimem.answer.chat import answer_by_chat
from omnimem.answer.embedded import answer_embedded
from omnimem.answer.verdicts import abstain
from omnimem.errors import InputError
from omnimem.recall.choice import recall_as_configured
from omnimem.recall.query import View
from omnimem.types import Answer, Hit
from omnimem.workspace import Workspace

_BATCH_QUESTIONS = 64


def ask(workspace: Workspace, questions: Sequence[str], k: int, view: View) -> list[Answer]:
    if not all(question.strip() for question in questions):
        raise InputError("The question is empty. Ask something.")
    answers = []
    for start in range(0, len(questions), _BATCH_QUESTIONS):
        batch = questions[start : start + _BATCH_QUESTIONS]
        answers += answer(workspace, batch, recall_as_configured(workspace, batch, k, view), view.today)
    return answers


def answer(workspace: Workspace, questions: Sequence[str], found: Sequence[Sequence[Hit]], today: date) -> list[Answer]:
    """Answer each question from its hits. Without evidence no model is asked, so none can make an answer up."""
    asked = [(question, hits) for question, hits in zip(questions, found, strict=True) if hits]
    answerer = answer_by_chat if workspace.models.enabled("chat") else answer_embedded
    answers = iter(answerer(workspace, asked, today) if asked else ())
    return [next(answers) if hits else abstain() for hits in found]
