"""What `context` gives another model: the standing facts that could matter, and then the evidence."""

import logging
from dataclasses import replace

from omnimem.answer.question import Question, up_to_date
from omnimem.base.errors import ModelUnavailableError
from omnimem.base.prompts import count_tokens
from omnimem.base.types import Context, Profile
from omnimem.context.evidence import Limits, assemble
from omnimem.knowledge.profile import profile_for
from omnimem.recall.query import View
from omnimem.runtime.decode_pool import DecodePool
from omnimem.runtime.models import Models
from omnimem.runtime.tables import Tables

_PROFILE_SHARE = 0.5

log = logging.getLogger("omnimem")


def brief(
    tables: Tables, models: Models, decoder: DecodePool, question: Question, view: View, tokens: int, pictures: int
) -> Context:
    """Where a model that only these need cannot be had, the evidence comes without the profile and its changes."""
    profile, notes = Profile("", []), []
    try:
        question = up_to_date(tables, models, question)
        profile = profile_for(tables, models, question.text, view.moment, view.scope, int(_PROFILE_SHARE * tokens))
    except ModelUnavailableError as error:
        notes.append(f"The profile is left out, and changes may not be marked. {error}")
        log.warning(notes[0])
    limits = Limits(tokens - (count_tokens(f"{profile.text}\n\n") + 1 if profile.text else 0), pictures)
    evidence = assemble(tables, models, decoder, question.topic, question.hits, question.today, limits)
    return replace(evidence, notes=[*evidence.notes, *notes]).context(profile)
