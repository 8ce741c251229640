"""Before a long run: check what it needs, and estimate what it will cost."""

import gc
import json
import logging
import os
import platform
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter, ValidationError

from omnimem import InputError, MediaError, ModelError, OmnimemError, StoreError
from omnimem.base.checks import to_attachments
from omnimem.base.disk import writing_in
from omnimem.base.types import quietly
from omnimem.cli.output import counted, size, status
from omnimem.protocols import ChatModel, Prompt
from omnimem.sources.parsing import is_url
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.calls import CachedStore, digest, estimate_tokens
from omnimem_eval.cases import remedy_for_media
from omnimem_eval.files import write_file
from omnimem_eval.judges import SETTINGS, Judge, NoVerdictError, judge_name, judge_url
from omnimem_eval.runs.caveats import is_official, shortfall, sizes
from omnimem_eval.runs.estimate import Cost, Rates, Work, estimate, files_of, work_left
from omnimem_eval.runs.probe import Probe
from omnimem_eval.runs.record import Journal
from omnimem_eval.runs.runner import Runner
from omnimem_eval.types import Case

_RATES = "probe.json"
_BYTES_PER_ITEM = 30_000  # of a turn, a file in a history, or an outcome: see docs/evaluation.md
_SPARE_BYTES = 100_000_000
_LONG_TURN = 0.9  # the quantile
_RUBRIC_TOKENS = 300
_CODE_WORD = "marzipan"

log = logging.getLogger("omnimem")


def preflight(runner: Runner, cases: Sequence[Case], out: Path) -> dict[str, Cost]:
    """Return the estimate. Every check is made, and the error names all that failed."""
    work = work_left(runner, cases)
    if not work:
        return estimate(work, Rates(""), answers=False)
    with _scratch(runner) as scratch:
        checks: dict[str, Callable[[], str]] = {
            "Data": partial(_data, cases),
            "Media": partial(_media, [case for case, _ in work.cases], runner.options.allow_missing_media),
            "Disk": partial(_disk, work, [runner.store.path, out]),
            "Judge": partial(_judge, scratch, cases),
            "Chat model": partial(_chat, scratch, cases),
        }
        failures = []
        for name, check in checks.items():
            try:
                status(f"{name}: {check()}")
            except OmnimemError as error:
                status(f"{name}: FAILED")
                failures.append(f"{name}: {error}")
        if failures:
            raise InputError("\n".join([f"{counted(len(failures), 'check')} failed, so nothing was run.", *failures]))
        rates = _rates(scratch, cases, out / _RATES)
    del scratch, checks, check
    gc.collect()  # the probe's models
    return estimate(work, rates, answers=not runner.options.no_answers)


@contextmanager
def _scratch(runner: Runner) -> Iterator[Runner]:
    """Yield the same runner without a past or a cache. What it spends is counted apart."""
    with TemporaryDirectory(prefix="omnimem-probe-") as folder:
        store = CachedStore(Path(folder, "store"), runner.store.config, runner.store.device, is_cached=False)
        record = replace(runner.record, seconds={})
        yield replace(runner, store=store, journal=Journal(Path(folder)), record=record, progress=quietly)
        for role, counts in store.calls.usage().items():
            runner.store.calls.count(f"preflight: {role}", counts)


def _rates(scratch: Runner, cases: Sequence[Case], path: Path) -> Rates:
    """They are measured once for each machine and setting."""
    options, umpire = scratch.options, scratch.umpire
    case = max(cases, key=lambda one: (len(one.questions), len(one.turns)))
    judge = umpire and [judge_name(options.judge), judge_url(options.judge_url), umpire.rules]
    settings: list[object] = [
        options.k,
        options.no_answers,
        options.describe,
        options.device,
        options.judge_concurrency,
    ]
    files = files_of(turn for one in cases for turn in one.turns)
    has_captions = any(item.caption for turn in case.turns for item in to_attachments(turn.media))
    settings += [case.benchmark, sorted(files), has_captions]
    key = digest(platform.node(), scratch.store.config.model_dump(mode="json"), [*scratch.systems], judge, settings)
    try:
        if path.is_file() and (kept := TypeAdapter(Rates).validate_json(path.read_bytes())).key == key:
            return kept
    except ValidationError:
        log.warning("%s is damaged, and is measured again.", path)
    status("Measuring a probe, which loads the models.")
    Probe(scratch, rates := Rates(key)).measure(case, files)
    write_file(path, json.dumps(asdict(rates), indent=2) + "\n")
    return rates


def _data(cases: Sequence[Case]) -> str:
    """Reading the cases has checked their layout."""
    histories, asked = Counter(case.tier for case in cases), sizes(cases)
    counts = (
        f"{counted(asked[tier], 'question')} on {count:,} {'history' if count == 1 else 'histories'}"
        + (f" at {tier}" if tier else "")
        for tier, count in histories.items()
    )
    return " ".join([f"{'; '.join(counts)}.", *shortfall(cases)])


def _media(cases: Sequence[Case], is_allowed: bool) -> str:
    """A caption stands in for a missing file. Whether a file is sound shows only when it is indexed."""
    items = [(case, item) for case in cases for turn in case.turns for item in to_attachments(turn.media)]
    sources = {str(item.source) for _, item in items}
    urls = set(filter(is_url, sources))
    absent = {source for source in sources - urls if not os.path.isfile(source)}  # noqa: PTH113
    needed = {str(item.source): case for case, item in items if str(item.source) in absent and not item.caption}
    if needed and not is_allowed:
        lacking = [case for case, item in items if str(item.source) in needed]
        raise MediaError(
            f"{len(needed):,} of {counted(len(sources), 'file')} cannot be found, such as {next(iter(needed))}. "
            + remedy_for_media(lacking)
        )
    remote = f" {len(urls):,} are URLs, which were not tried." if urls else ""
    return f"{counted(len(sources), 'file')} for the histories that are left, {len(absent):,} missing.{remote}"


def _disk(work: Work, folders: Sequence[Path]) -> str:
    files = sum(len(some) for case, _ in work.cases for some in files_of(case.turns).values())
    outcomes = sum(len(questions) for _, due in work.cases for questions in due.values()) + len(work.unjudged)
    needed = _SPARE_BYTES + _BYTES_PER_ITEM * (work.turns + files + outcomes)
    free = {}
    for folder in folders:
        with writing_in(folder):
            folder.mkdir(parents=True, exist_ok=True)
            free[folder] = shutil.disk_usage(folder).free
    tightest = min(free, key=free.__getitem__)
    figures = f"The run needs about {size(needed)}, and {tightest} has {size(free[tightest])} free."
    if free[tightest] < needed:
        raise StoreError(f"{figures} Make room, or choose another --out or --store.")
    return figures


def _judge(scratch: Runner, cases: Sequence[Case]) -> str:
    if scratch.umpire is None:
        return "There is none, so nothing will be judged. Name one with --judge."
    name, official = judge_name(scratch.options.judge), BENCHMARKS[cases[0].benchmark].OFFICIAL
    _require_sense(replace(scratch.umpire, attempts=2), name)
    tokens = _RUBRIC_TOKENS
    if scratch.umpire.of_retrieval and cases[0].benchmark == "omnimembench":
        entries = scratch.options.k + max(len(one.clues) for case in cases for one in case.questions)
        tokens += entries * _long_turn(cases)
    _require_context(scratch.umpire.model, tokens, cases, SETTINGS)
    other = "" if is_official(name, official) else " Its scores will not be comparable with published ones."
    return f"{name} tells a right answer from a wrong one, and reads {tokens:,} tokens.{other}"


def _require_sense(judge: Judge, name: str) -> None:
    for answer, deserved in (("Green.", 1), ("Purple.", 0)):
        try:
            score = judge.grade("What colour is my bicycle?", "Green", answer)
        except NoVerdictError as error:
            raise ModelError(f"{error} Mend that, or choose another --judge.") from error
        if score != deserved:
            raise ModelError(
                f"{name} gave {score:g} to the answer {answer!r} where the reference is 'Green'. "
                "Choose a stronger --judge, or check the server's chat template."
            )


def _chat(scratch: Runner, cases: Sequence[Case]) -> str:
    with scratch.store.open("probe") as memory:
        models = memory.workspace.models
        if not models.enabled("chat"):
            return "There is none, so the embedded answerer will answer."
        tokens = models.config.answer.max_tokens + _RUBRIC_TOKENS
        _require_context(models.chat, tokens, cases, "The chat model is set in the config's [chat].")
        return f"{models.spec('chat').model} answers, and reads {tokens:,} tokens."


def _long_turn(cases: Sequence[Case]) -> int:
    lengths = sorted(
        estimate_tokens(turn.text + "".join(item.caption or "" for item in to_attachments(turn.media)))
        for case in cases
        for turn in case.turns
    )
    return lengths[int(_LONG_TURN * len(lengths))]


def _require_context(model: ChatModel, tokens: int, cases: Sequence[Case], settings: str) -> None:
    """Some servers cut off the start of a long prompt and say nothing, so a word must be recalled from there."""
    texts, lines, left = cycle(turn.text for turn in cases[0].turns), [], tokens
    while left > 0:
        lines.append(next(texts)[: 3 * left] + "\n")
        left -= estimate_tokens(lines[-1])
    text = f"The code word is {_CODE_WORD}.\n\n{''.join(lines)}\nWhat is the code word? Reply with it alone."
    try:
        reply = model.complete([Prompt([text], max_tokens=32)])[0].text
    except ModelError as error:
        raise ModelError(f"A prompt of about {tokens:,} tokens failed. {error} {settings}") from error
    if _CODE_WORD not in reply.lower():
        raise ModelError(
            f"The start of a prompt of about {tokens:,} tokens was lost: asked for a word from there, the model said "
            f"{reply!r:.80}. Give the server a larger context (llama.cpp: -c; Ollama: OLLAMA_CONTEXT_LENGTH)."
        )
