"""What `context` gives another model: the standing facts that could matter, and then the evidence."""

from omnimem.answer.question import Question, up_to_date
from omnimem.context.evidence import Limits, assemble
from omnimem.context.extracts import count_tokens
from omnimem.knowledge.profile import bearing_on
from omnimem.recall.query import View
from omnimem.types import Context
from omnimem.workspace import Workspace

_PROFILE_SHARE = 0.5


def brief(workspace: Workspace, question: Question, view: View, tokens: int, pictures: int) -> Context:
    profile = bearing_on(workspace, question.text, view, int(_PROFILE_SHARE * tokens))
    limits = Limits(tokens - (count_tokens(f"{profile.text}\n\n") + 1 if profile.text else 0), pictures)
    hits = up_to_date(workspace, question).hits
    return assemble(workspace, question.topic, hits, question.today, limits).context(profile)
