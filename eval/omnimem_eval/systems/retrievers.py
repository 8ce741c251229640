"""omnimem, and the baselines that recall turns from the same store."""

import re
from collections.abc import Sequence

import numpy as np
from more_itertools import chunked, map_reduce

from omnimem import Hit, Record
from omnimem.protocols import ChatModel, Prompt, Vectors
from omnimem_eval.systems.base import History, NotRunError, text_of
from omnimem_eval.systems.scoring import Scorer, Scores, Values, rescaled


class Omnimem:
    def __init__(self, history: History) -> None:
        self._history = history

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return self._history.memory.recall_many(questions, k, now=self._history.now or self._history.today)


class Window:
    """The latest turns, whatever the question."""

    def __init__(self, history: History) -> None:
        self._newest_first = [record.id for record in reversed(history.records)]

    def recall(self, questions: Sequence[str], k: int) -> list[list[str]]:
        return [self._newest_first[:k] for _ in questions]


class Bm25(Scorer):
    """Keyword search over words, captions, transcripts and OCR text."""

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self.best(self.keyword(question), k) for question in questions]


class NaiveRag(Scorer):
    """The text encoder's cosine over the same texts."""

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self.best(scores, k) for scores in self.dense(questions)]


class MultimodalRag(Scorer):
    """One score for a turn's text and media together.

    The original has one encoder for all. Here each encoder's cosines are standardised over the history.
    """

    note = "The encoders have separate spaces, so a turn scores the sum of its standardised cosines."

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self.best(scores, k) for scores in self.multimodal(questions)]


class Oracle(Scorer):
    """Perfect recall: the only system that is handed the clues. They come in no useful order, so it ranks them."""

    note = "Is handed the clues, and ranks them as multimodal-rag would."

    def rank(self, questions: Sequence[str], clues: Sequence[Sequence[str]], k: int) -> list[list[Hit]]:
        found = []
        for scores, ids in zip(self.multimodal(questions), clues, strict=True):
            among = [at for at, record in enumerate(self._records) if record.id in ids]
            found.append(self.best(Scores(np.nan_to_num(scores.values), scores.segments), k, among))
        return found


class UniversalRag(Scorer):
    """A router picks one modality, and only that modality's turns are searched."""

    _ROUTES = (
        ("text", "what was written in the chat"),
        ("image", "a photo, chart or screenshot"),
        ("audio", "a recording of speech, music or noise"),
        ("video", "a video clip"),
    )
    _REQUEST = (
        "Question: {question}\n\nThis question is about a person's past chats and the media shared in them. "
        "Where is its answer most likely to be found?\n{options}\nReply with one word: {names}."
    )

    def __init__(self, history: History) -> None:
        super().__init__(history)
        role = next(filter(self._models.enabled, ("chat", "reader")), None)
        if role is None:
            raise NotRunError("It needs a model to route questions. Set [chat], or enable [reader].")
        self._router: ChatModel = self._models.get(role)
        self._routes = dict(self._ROUTES)
        if role == "chat":  # only it can answer without evidence, so only it may choose to search nothing
            self._routes["none"] = "general knowledge that needs no memory"
        shared = ((item.modality, at) for at, record in enumerate(history.records) for item in record.media)
        self._having = map_reduce(shared, lambda pair: pair[0], lambda pair: pair[1], set)
        self.note = f"Routed by the {role} model, {self._models.config.models()[role].model}."

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        """A reply that names no route, or one without turns, leads to the text."""
        routed = list(zip(questions, self._route(questions), strict=True))
        to_media = [question for question, route in routed if route in self._having]
        to_text = [question for question, route in routed if route not in self._having and route != "none"]
        joint, worded = (
            iter(self.multimodal(to_media) if to_media else ()),
            iter(self.dense(to_text) if to_text else ()),
        )

        def hits(route: str) -> list[Hit]:
            return (
                self.best(next(joint), k, self._having[route]) if route in self._having else self.best(next(worded), k)
            )

        return [[] if route == "none" else hits(route) for _, route in routed]

    def _route(self, questions: Sequence[str]) -> list[str]:
        options = "\n".join(f"- {name}: {meaning}" for name, meaning in self._routes.items())
        names = ", ".join(self._routes)
        requests = [self._REQUEST.format(question=one, options=options, names=names) for one in questions]
        replies = self._router.complete([Prompt([request], max_tokens=8) for request in requests])
        words = (re.findall(r"[a-z]+", reply.text.lower()) for reply in replies)
        return [next((word for word in said if word in self._routes), "text") for said in words]


class GenerativeAgents(Scorer):
    """The retrieval score of Generative Agents (Park et al., 2023), without reflection.

    The weights are those of the authors' code. Without a chat model, importance is constant.
    """

    _DECAY_PER_TURN = 0.995
    _RECENCY, _SIMILARITY, _IMPORTANCE = 0.5, 3.0, 2.0  # as in the authors' code; the paper weighs them equally
    _RATE = (
        "You are shown one exchange from a person's conversations. Rate how much it matters in their life, from 1 for "
        "everyday routine to 10 for an event that changes it. Reply with the number alone."
    )
    _UNRATED, _RATED_AT_ONCE = 5.0, 64

    def __init__(self, history: History) -> None:
        super().__init__(history)
        ages = np.arange(len(history.records), dtype=np.float64)[::-1]
        self._prior = self._RECENCY * rescaled(self._DECAY_PER_TURN**ages)
        if self._models.enabled("chat"):
            self._prior += self._IMPORTANCE * rescaled(self._importance(history.records))
            self.note = "Importance is rated by the chat model."
        else:
            self.note = "Importance is constant: there is no [chat] model to rate it."

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [
            self.best(Scores(self._SIMILARITY * rescaled(scores.values) + self._prior, scores.segments), k)
            for scores in self.dense(questions)
        ]

    def _importance(self, records: Sequence[Record]) -> Values:
        """A reply without a number from 1 to 10 counts as the middle of the scale."""
        batches = chunked((Prompt([text_of(record)], self._RATE, 8) for record in records), self._RATED_AT_ONCE)
        replies = (reply for prompts in batches for reply in self._models.chat.complete(prompts))
        numbers = (re.search(r"\b(10|[1-9])\b", reply.text) for reply in replies)
        return np.array([float(number[1]) if number else self._UNRATED for number in numbers])


class GraphWalk(Scorer):
    """After OmniMemBench's NeuralGraph baseline. Each turn is joined to the one before it and to the most similar."""

    _SEEDS, _DEPTH, _SIMILAR_TURNS, _DEGREE_BOOST = 3, 3, 3, 0.1

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self._edges = self._edges_of(self.turn_vectors())
        self._boost = 1 + self._DEGREE_BOOST * rescaled(np.array([len(edges) for edges in self._edges], np.float64))

    def recall(self, questions: Sequence[str], k: int) -> list[list[Hit]]:
        return [self._walk(scores, k) for scores in self.multimodal(questions)]

    def _walk(self, scores: Scores, k: int) -> list[Hit]:
        """Return the best of the turns that a walk from the seeds reaches."""
        reached = set(np.argsort(-scores.values.round(6), kind="stable")[: self._SEEDS].tolist())
        for _ in range(self._DEPTH):
            reached = reached.union(*(self._edges[turn] for turn in reached))
        return self.best(Scores(rescaled(scores.values) * self._boost, scores.segments), k, reached)

    def _edges_of(self, vectors: Vectors) -> list[set[int]]:
        edges: list[set[int]] = [set() for _ in vectors]
        for turn, vector in enumerate(vectors):
            nearest = np.argsort(-(vectors @ vector).round(5), kind="stable")[: self._SIMILAR_TURNS + 1].tolist()
            similar = [other for other in nearest if other != turn][: self._SIMILAR_TURNS]
            for other in [*similar, turn - 1] if turn else similar:
                edges[turn].add(other)
                edges[other].add(turn)
        return edges
