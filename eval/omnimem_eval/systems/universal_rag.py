"""UniversalRAG: a router picks one modality, and only that modality's turns are searched."""

import re
from collections.abc import Sequence

from omnimem.base.types import Hit
from omnimem.protocols import ChatModel, Prompt
from omnimem_eval.systems.history import History
from omnimem_eval.systems.protocol import NotRunError
from omnimem_eval.systems.scoring import Scorer

_ROUTES = {
    "text": "what was written in the chat",
    "image": "a photo, chart or screenshot",
    "audio": "a recording of speech, music or noise",
    "video": "a video clip",
}
_NOWHERE = {"none": "general knowledge that needs no memory"}
_REQUEST = (
    "Question: {question}\n\nThis question is about a person's past chats and the media shared in them. "
    "Where is its answer most likely to be found?\n{options}\nReply with one word: {names}."
)


class UniversalRag:
    def __init__(self, history: History) -> None:
        models = history.workspace.models
        role = next((role for role in ("chat", "reader") if models.enabled(role)), None)
        if role is None:
            raise NotRunError("It needs a model to route questions. Set [chat], or enable [reader].")
        self._router: ChatModel = models.get(role)
        # Only a chat model can answer without evidence, so only it may choose to search nothing.
        self._routes = _ROUTES | _NOWHERE if role == "chat" else _ROUTES
        self._scorer = Scorer(history)
        self._having: dict[str, set[int]] = {}
        for position, record in enumerate(history.records):
            for item in record.media:
                self._having.setdefault(item.modality, set()).add(position)
        self.note = f"Routed by the {role} model, {models.config.models()[role].model}."

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        """A reply that names no route, or one without turns, leads to the text."""
        routed = list(zip(questions, self._route(questions), strict=True))
        to_media = [question for question, route in routed if route in self._having]
        to_text = [question for question, route in routed if route not in self._having and route not in _NOWHERE]
        joint = iter(self._scorer.multimodal(to_media) if to_media else ())
        worded = iter(self._scorer.dense(to_text) if to_text else ())
        return [
            []
            if route in _NOWHERE
            else self._scorer.best(next(joint if route in self._having else worded), k, self._having.get(route))
            for _, route in routed
        ]

    def _route(self, questions: Sequence[str]) -> list[str]:
        options = "\n".join(f"- {name}: {meaning}" for name, meaning in self._routes.items())
        requests = [_REQUEST.format(question=one, options=options, names=", ".join(self._routes)) for one in questions]
        replies = self._router.complete([Prompt([request], max_tokens=8) for request in requests])
        words = (re.findall(r"[a-z]+", reply.text.lower()) for reply in replies)
        return [next((word for word in said if word in self._routes), "text") for said in words]
