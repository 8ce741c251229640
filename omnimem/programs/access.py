"""What a program is shown of a namespace in one read or write, and the real turns that its output stands for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from omnimem.base.errors import InputError
from omnimem.base.storage import Scope
from omnimem.base.types import Fact, Filters, Hit, Match
from omnimem.context.evidence import Limits, lay_out
from omnimem.context.relevance import relevance
from omnimem.knowledge import timeline
from omnimem.knowledge.profile import profile
from omnimem.programs.handles import Handles, without_citations
from omnimem.programs.interface import ToolError
from omnimem.programs.resources import Resources
from omnimem.programs.tools import Narrowing, SearchKind
from omnimem.protocols import Prompt, Vectors
from omnimem.recall.query import View, resolve

_UNFILTERED = Scope(after=[], before=[], modalities=[])
_NUMBERED = re.compile(r"^\[(\d+)\]", re.MULTILINE)
_PASSAGE = 1000
_MOST_FACTS = 1000


class Access:
    """The toolkit's `Services`. Nothing that the query's filters hide passes in either direction."""

    def __init__(self, resources: Resources, handles: Handles) -> None:
        self._resources, self._handles = resources, handles
        self._tables, self._models, self.has_chat = resources.tables, resources.models, resources.has_chat
        self.look(resolve({}, self._tables))

    def look(self, view: View) -> None:
        """Take a query's point of view."""
        self._view, self.is_filtered = view, view.scope != _UNFILTERED
        self._admitted = self._tables.segments.turns_in(view.scope) if self.is_filtered else None
        self.begin()

    def begin(self, writing: int = 0) -> None:
        """Start a read, or the write of this turn."""
        self.writing = writing
        self._found: dict[str, Hit] = {}
        self._odds: dict[str, float] = {}

    def admits(self, turn: int) -> bool:
        return self._admitted is None or not turn or turn in self._admitted

    def evidence(self, question: str, text: str, k: int) -> list[Hit]:
        """Return the turns that a program's output cites. Our recall makes up for those that the filters hide.

        The answerer weighs hits by recall's odds. They are dealt out in the program's order, and go by rank otherwise.
        """
        cited = self._handles.cited(text)
        hits = self._hits([*filter(self.admits, cited)][:k])
        if len(hits) < (wanted := min(k, len(cited))):
            known = {hit.record.id for hit in hits}
            hits += [
                one for one in self._resources.hits("recall", question, k, self._view) if one.record.id not in known
            ]
        odds = (self._odds.get(hit.record.id, 1 / rank) for rank, hit in enumerate(hits[:wanted], start=1))
        return [replace(hit, score=score) for hit, score in zip(hits, sorted(odds, reverse=True), strict=False)]

    def encode(self, texts: Sequence[str], are_queries: bool) -> Vectors:
        return self._resources.encode(texts, are_queries)

    def complete(self, prompt: Prompt) -> str:
        return self._resources.complete(prompt)

    def search(self, kind: SearchKind, query: str, k: int, narrowing: Narrowing) -> list[dict[str, Any]]:
        results = []
        for hit in self._resources.hits(kind, query, k, self._narrowed(narrowing)):
            if not (handle := self._handle(hit.record.id)):
                continue
            known = self._found.get(hit.record.id, hit)
            matches = [*known.matches, *(match for match in hit.matches if match not in known.matches)]
            self._found[hit.record.id] = replace(known, matches=matches, facts=known.facts or hit.facts)
            if kind == "recall":
                self._odds.setdefault(hit.record.id, hit.score)
            best = hit.matches[0] if hit.matches else Match(None, None, None, hit.record.text)
            media = best.media and f"{handle}.m{hit.record.media.index(best.media) + 1}"
            text = without_citations(best.text or (best.media and best.media.caption) or "")[:_PASSAGE]
            where = {"turn": handle, "media": media, "start": best.start, "end": best.end}
            said = {"date": str(hit.record.at.date()), "speaker": hit.record.speaker or "", "text": text}
            results.append({**where, **said, "score": hit.score})
        return results

    def facts(self, query: str, k: int) -> list[dict[str, Any]]:
        moment, most = self._view.moment, _MOST_FACTS if self.is_filtered else k
        found = timeline.facts(self._tables, self._models, query, moment, None, None, None, most)
        return [*self._shown(found)][:k]

    def profile(self) -> list[dict[str, Any]]:
        return [*self._shown(profile(self._tables, self._models, self._view.moment, self._view.scope.speaker).facts)]

    def context(self, query: str, turns: Sequence[str], tokens: int) -> str:
        keys = (self._handles.keys[one] for one in dict.fromkeys(turns) if one in self._handles.keys)
        hits, parts = self._hits([*filter(self.admits, keys)]), (self._tables, self._models, query)
        laid = lay_out(*parts, hits, self._view.today, Limits(tokens), relevance(*parts, hits))
        handles = [self._handle(hit.record.id) for hit in laid.hits]
        return _NUMBERED.sub(lambda found: f"[{handles[int(found[1]) - 1]}]", without_citations(laid.text))

    def _hits(self, keys: Sequence[int]) -> list[Hit]:
        """With what this read's searches matched in them."""
        records = (entry.record for entry in self._tables.turns.entries(keys))
        return [
            self._found.get(one.id) or Hit(one, 1.0, [Match(None, None, None, one.text[:_PASSAGE])]) for one in records
        ]

    def _handle(self, id: str) -> str | None:
        key = self._tables.turns.key_of(id)
        return self._handles.of_key.get(key) if key and self.admits(key) else None

    def _shown(self, facts: Sequence[Fact]) -> Iterator[dict[str, Any]]:
        for fact in facts:
            if handle := next(filter(None, map(self._handle, fact.turns)), None):
                said = {"date": str(fact.valid_from.date()), "speaker": fact.speaker or ""}
                yield {"turn": handle, "text": without_citations(fact.text), **said}

    def _narrowed(self, narrowing: Narrowing) -> View:
        """Where the query and the program both filter by the same thing, other than dates, the query's filter holds."""
        try:
            more = resolve(cast(Filters, narrowing.model_dump()), self._tables).scope
        except InputError as error:
            raise ToolError(str(error)) from error
        own = self._view.scope
        scope = replace(
            own,
            after=[*own.after, *more.after],
            before=[*own.before, *more.before],
            modalities=own.modalities or more.modalities,
            speaker=more.speaker if own.speaker is None else own.speaker,
            at_place=more.at_place if own.at_place is None else own.at_place,
        )
        return replace(self._view, scope=scope)
