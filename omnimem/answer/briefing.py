"""What `context` gives another model: the standing facts that could matter, and then the evidence."""

import logging
from dataclasses import replace

from omnimem.answer.question import Question, up_to_date
from omnimem.context.evidence import Limits, assemble
from omnimem.context.extracts import count_tokens
from omnimem.errors import ModelUnavailableError
from omnimem.knowledge.profile import bearing_on
from omnimem.recall.query import View
from omnimem.types import Context, Profile
from omnimem.workspace import Workspace

_PROFILE_SHARE = 0.5

log = logging.getLogger("omnimem")


def brief(workspace: Workspace, question: Question, view: View, tokens: int, pictures: int) -> Context:
    """Where a model that only these need cannot be had, the evidence comes without the profile and its changes."""
    profile, notes = Profile("", []), []
    try:
        question = up_to_date(workspace, question)
        profile = bearing_on(workspace, question.text, view, int(_PROFILE_SHARE * tokens))
    except ModelUnavailableError as error:
        notes.append(f"The profile is left out, and changes may not be marked. {error}")
        log.warning(notes[0])
    limits = Limits(tokens - (count_tokens(f"{profile.text}\n\n") + 1 if profile.text else 0), pictures)
    evidence = assemble(workspace, question.topic, question.hits, question.today, limits)
    return replace(evidence, notes=[*evidence.notes, *notes]).context(profile)
