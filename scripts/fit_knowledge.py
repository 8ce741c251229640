"""Fit the weights in omnimem/knowledge/weights.py. docs/knowledge.md has the results.

python scripts/fit_knowledge.py verdicts STORE LOCOMO    # REPLACES and REPEATS
python scripts/fit_knowledge.py answers STORE            # ANSWERS, in a new store, once those are in place
python scripts/fit_knowledge.py precedence STORE DATA    # PRECEDES, last

The labels are those of changes_for_fitting.jsonl, which is model-written. One LoCoMo conversation adds chat in which
nothing is taken to be replaced. Precedence is also fitted on that conversation's questions, and one tiers history's.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from omnimem import Config, Memory
from omnimem.ingest.operations import quietly
from omnimem.knowledge import refresher
from omnimem.knowledge.currency import contests
from omnimem.knowledge.known import Known, known_in
from omnimem.knowledge.precedence import compare
from omnimem.knowledge.retriever import plan
from omnimem.recall.recall import gather
from omnimem.types import Filters
from omnimem_eval.benchmarks import locomo
from omnimem_eval.consolidation import changes, suite
from omnimem_eval.consolidation.trial import K, Trial
from omnimem_eval.runs.cache import Cache
from omnimem_eval.runs.calls import Calls

TOPICS = Path(__file__).with_name("changes_for_fitting.jsonl")
PENALTY = 0.15
CHAT_STRIDE = 3
UNFITTED = {"same subject": 1.5, "only shown": -1.0, "another acts": -1.5}  # the examples have few or none of these

Samples = list[tuple[dict[str, float], bool]]


def labels(
    known: Known, memory: Memory, topics: Sequence[changes.Topic], whole_turns: bool = False
) -> dict[int, tuple[int, int]]:
    """The topic and version of each fact that gives a value, or whose turn does."""
    found = {}
    for number, topic in enumerate(topics):
        version = 0
        for day, kind, answers, text in topic.turns:
            version += kind == "states"
            for fact in known.of_turn.get(memory._workspace.turns.key_of(changes.turn_id(day, text)), ()):
                words = text if whole_turns else known.statements[fact].claim.words
                if any(one.casefold() in words.casefold() for one in answers):
                    found[fact] = number, version
    return found


def pairs_of(memory: Memory, stride: int = 1) -> dict[tuple[int, int], dict[str, float]]:
    known = known_in(memory._workspace)
    places = sorted({*refresher.candidates(known, range(len(known.statements)))})[::stride]
    pairs = [(known.statements[earlier], known.statements[later]) for earlier, later in places]
    read = refresher.entailments(memory._workspace, pairs)
    return {place: refresher.compare(*pair) | more for place, pair, more in zip(places, pairs, read, strict=True)}


def verdicts(trial: Trial, chat: str) -> dict[str, Samples]:
    found: dict[str, Samples] = {"REPLACES": [], "REPEATS": []}
    for topics, memory in changes.histories(trial, TOPICS):
        known = known_in(memory._workspace)
        given, told = labels(known, memory, topics), labels(known, memory, topics, whole_turns=True)
        for (earlier, later), signs in pairs_of(memory).items():
            same = earlier in given and later in given and given[earlier][0] == given[later][0]
            if not same and earlier in told and later in told and told[earlier][0] == told[later][0]:
                continue  # another sentence of a change may tell of it too
            found["REPLACES"].append((signs, same and given[earlier][1] < given[later][1]))
            found["REPEATS"].append((signs, same and given[earlier][1] == given[later][1]))
    case = locomo.cases(Path(chat), [])[0]
    with trial.memory(case.namespace) as memory:
        memory.add_many(case.turns[: len(case.turns) // 2])
        memory.consolidate()
        found["REPLACES"] += [(signs, False) for signs in pairs_of(memory, CHAT_STRIDE).values()]
    return found


def answers(trial: Trial) -> dict[str, Samples]:
    found: Samples = []
    for topics, memory in changes.histories(trial, TOPICS):
        workspace = memory._workspace
        known = known_in(workspace)
        given = labels(known, memory, topics)
        pools = gather(workspace, [topic.question for topic in topics], K, memory._view({}))
        for number, contest in enumerate(contests(workspace, known, pools, plan(workspace, pools))):
            found += [(signs, fact in given and given[fact][0] == number) for fact, signs in contest.facts.items()]
    return {"ANSWERS": found}


def precedence(trial: Trial, data: str) -> dict[str, Samples]:
    found: Samples = []
    for topics, memory in changes.histories(trial, TOPICS):
        for asked in (one for topic in topics for one in changes.questions(topic)):
            told = [turn for turn in asked.topic.turns if turn[1] != "decoy" and {*turn[2]} & {*asked.right}]
            clues = [changes.turn_id(day, text) for day, _, _, text in told]
            found += displacements(memory, {asked.topic.question: clues}, asked.filters)
    every = suite.cases(f"{data}/tiers", "128K", f"{data}/locomo.json", [], [], None)
    for case in {one.benchmark: one for one in reversed(every)}.values():
        with trial.memory(case.namespace) as memory:
            memory.add_many(case.turns)
            memory.consolidate(now=case.now)
            found += displacements(memory, {one.text: one.clues for one in case.questions}, {"now": case.now})
    return {"PRECEDES": found}


def displacements(memory: Memory, clues: Mapping[str, Sequence[str]], filters: Filters) -> Samples:
    """For each question whose latest answer is not in its best turn: is it in a clue?"""
    workspace, found = memory._workspace, []
    known, pools = known_in(workspace), gather(workspace, [*clues], K, memory._view(filters))
    plans = plan(workspace, pools)
    for pool, its_plan, contest in zip(pools, plans, contests(workspace, known, pools, plans), strict=True):
        winner = contest.winner(known)
        if winner is not None and (turn := known.statements[winner].turn) != next(iter(pool.shares())):
            [entry] = workspace.turns.entries([turn])
            found.append((compare(known, pool, its_plan, contest, winner), entry.record.id in clues[pool.question]))
    return found


def fit(samples: Samples) -> dict[str, float]:
    """A logistic regression, by Newton's method."""
    names = [name for name in samples[0][0] if name not in UNFITTED]
    rows, truth = (
        np.array([[signs[name] for name in names] for signs, _ in samples]),
        np.array([one for _, one in samples]),
    )
    weights = np.zeros(len(names))
    for _ in range(25):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * chances * (1 - chances)) @ rows + PENALTY * np.eye(len(names))
        weights += np.linalg.solve(curvature, rows.T @ (truth - chances) - PENALTY * weights)
    fixed = {name: weight for name, weight in UNFITTED.items() if name in samples[0][0]}
    return dict(zip(names, weights.round(1).tolist(), strict=True)) | fixed


def main(what: str, store: str, *data: str) -> None:
    Memory(store).close()  # the cache goes into a store that exists
    trial = Trial(Path(store), Config.load(), "auto", Calls(Cache(Path(store, "eval", "calls.sqlite"))), quietly)
    for name, samples in {"verdicts": verdicts, "answers": answers, "precedence": precedence}[what](
        trial, *data
    ).items():
        print(f"{name} = {fit(samples)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
