"""Put questions to the chat model without retrieved evidence."""

import json
from collections.abc import Sequence

from omnimem.base.errors import ModelError
from omnimem.protocols import ChatModel, Part, Prompt, Reply
from omnimem_eval.systems.history import History

_STYLE = (
    "Where a value changed, give the one that held at the time asked about, or else the latest. Reply with the bare "
    "answer, as short as the question allows; a summary must be thorough. If you cannot tell, reply exactly: "
    "Not mentioned."
)
_REPLY_TOKENS = 512


def ask_directly(history: History, task: str, shown: Sequence[Part], questions: Sequence[str]) -> list[Reply]:
    """The question comes last, so that a server can reuse what it made of the rest."""
    chat: ChatModel = history.workspace.models.chat
    endings = [f"Today is {history.today}.\nQuestion: {json.dumps(one, ensure_ascii=False)}" for one in questions]
    replies = chat.complete([Prompt([*shown, ending], f"{task}\n{_STYLE}", _REPLY_TOKENS) for ending in endings])
    if not all(reply.finished for reply in replies):
        raise ModelError("The chat model's answer was cut off. Set another model in [chat].")
    return replies
