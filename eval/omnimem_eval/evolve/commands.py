"""Set a run up in its folder, and report on it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from omnimem import Config, InputError, Memory
from omnimem.base.disk import PRIVATE_FOLDER, writing_in
from omnimem.base.redaction import redacted
from omnimem.base.text_files import read_text
from omnimem.cli.output import one_line, progress_bars, say, say_json, status
from omnimem.programs.interface import Limits, ProgramError
from omnimem.programs.program import pass_gates
from omnimem.protocols import ChatModel
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend, load_backend, suggest
from omnimem_eval.calls import CachedStore, Calls, digest, without_speed_settings
from omnimem_eval.evolve.budget import Budget, Metered, SpentError
from omnimem_eval.evolve.cli import Options
from omnimem_eval.evolve.final import Final
from omnimem_eval.evolve.record import Run, write_inspector
from omnimem_eval.evolve.reflector import Reflector, Rewriter
from omnimem_eval.evolve.search import Mutator, Search
from omnimem_eval.evolve.tasks import Evaluator, cases_of, default_score, scorer_named, split
from omnimem_eval.evolve.tuner import Tuner, tunable_constants
from omnimem_eval.files import write_file
from omnimem_eval.types import Case

SEEDS = ("omnimem", "vector", "summariser", "experience")

_FIXED_OPTIONS = ("reflector", "rewrite", "static", "held_out", "test_size", "consolidate", "seed", "seconds")
_COUNTS = (
    "{passed} of {children} children passed the gates. {changed_logic} changed logic, and {dropped} were dropped early."
)


def gated(name: str, limits: Limits) -> str:
    """Return the source of a seed that ships or of a file, once it has passed the gates."""
    if name not in SEEDS and not Path(name).exists():
        raise InputError(f"{name!r} is neither a file nor a seed. {suggest(name, SEEDS)}")
    source = _shipped(name) if name in SEEDS else read_text(Path(name))
    try:
        tunable_constants(source)
        pass_gates(source, limits)
    except ProgramError as fault:
        raise ProgramError(f"{name} fails its gates. {fault}") from fault
    return source


def evolve(task: str, options: Options) -> None:
    limits, out = Limits(seconds=options.seconds), options.out.expanduser().absolute()
    cases = cases_of(task, options.data, options.tier, options.history or [])
    score = options.score or default_score(cases)
    scorer, sets = scorer_named(score), split(cases, score, options.held_out, options.test_size)
    seeds = {name: gated(name, limits) for name in options.start or SEEDS}
    with ExitStack() as stack:
        _lock(stack, out)
        store = stack.enter_context(
            closing(CachedStore(options.store or out / "store", options.config, options.device))
        )
        memory = stack.enter_context(store.open("default"))
        run = Run.resume(out, _settings(task, options, cases, seeds, memory) | {"score": score})
        if "chat" in memory.config.models() and not memory.config.chat_reads_turns:
            status("The [chat] model only answers. To let programs send it every turn, set chat = true in [knowledge].")
        budget = Budget(out / "calls.jsonl", options.max_calls, options.max_tokens)
        _meter_chat(memory, store.calls, budget)
        evaluator = Evaluator(memory, scorer, limits, stack.enter_context(progress_bars()), options.consolidate)
        mutator: Mutator = Tuner()
        if options.reflector:
            model = Metered(budget, "reflector", _reflector_model(options.reflector, options))
            mutator = Reflector(model, limits, options.reply_tokens, _inert(memory.config, score))
            if options.rewrite:
                mutator = Rewriter(model, limits, options.reply_tokens, lambda: evaluator.example(sets.search[0][0]))
        Search(run, evaluator, mutator, budget, lambda: _save(run, out), sets.search, options).evolve(seeds)
        budget.share = 1.0
        try:
            run.verdict = (
                run.verdict or Final(run, evaluator, sets, _shipped("omnimem"), lambda: run.save(out)).verdict()
            )
        except SpentError as error:
            run.stopped = f"There was no final test. {error}"
        run.save(out)
    report(out, options.json)


def report(folder: Path, as_json: bool) -> None:
    run, path = Run.load(folder), folder / "winner.py"
    if not run.pool:
        raise InputError(f"No program in {folder} has a score yet. Run the evolution again, to resume it.")
    winner, children = run.winner, [one for one in run.candidates if one.iteration]
    if winner:
        write_file(path, winner.source)
    elif run.verdict and path.is_file() and read_text(path) in {one.source for one in run.candidates}:
        path.rename(folder / "former-winner.py")
        status("An earlier winner no longer stands. Its file is now former-winner.py.")
    write_inspector(run, folder / "inspector.html")
    passed = [one for one in children if one.score is not None]
    counts = {
        "children": len(children),
        "passed": len(passed),
        "changed_logic": sum(one.change == "logic" for one in passed),
        "dropped": sum(one.dropped for one in passed),
    }
    if as_json:
        summary = run.model_dump(include={"verdict", "stopped"})
        say_json({"winner": winner and winner.number, "score": (winner or run.best()).score, **counts, **summary})
        return
    say(_COUNTS.format(**counts))
    for line in filter(None, [*_findings(run, path), run.stopped]):
        say(line)
    say(f"Inspect {folder / 'inspector.html'}.")


def _findings(run: Run, path: Path) -> Iterator[str]:
    if not (verdict := run.verdict):
        yield "The run has had no final test, so there is no winner yet. Run it again to finish it."
        return
    yield from verdict.faults
    if verdict.winner == verdict.seed:
        yield f"No child did better than the start. On {verdict.gain.n} unseen questions, with a 95% interval:"
        yield f"  the start scores {verdict.seed_score.text(3)}"
    else:
        yield f"Program {verdict.winner} was chosen. On {verdict.gain.n} further unseen questions, with 95% intervals:"
        yield f"  it scores {verdict.winner_score.text(3)}, and the start {verdict.seed_score.text(3)}"
        yield f"  gain {verdict.gain.text(3)}, p = {verdict.chance:.3f}"
    if not verdict.is_significant:
        yield "Nothing is significantly better than the start, so there is no winner.py. Try more questions."
    elif (over_own := verdict.gain_over_own) and over_own.low <= 0:
        yield f"{path} beats the start, but not omnimem without a program ({over_own.text(3)}). Keep to that."
    else:
        yield f'To use the winner, put in a config: program = "{path}"'


def _inert(config: Config, score: str) -> set[str]:
    """The parts of a program that can make no difference in this run."""
    answers, chats = score != "recall", "chat" in config.models()
    return {
        "TUNABLE",
        *(() if answers else ("MIN_CONFIDENCE", "ROOM")),
        *(() if answers and chats else ("INSTRUCTION_RESPONSE", "ALWAYS_ON_KNOWLEDGE", "OWN_LAYOUT")),
        *(() if config.chat_reads_turns else ("INSTRUCTION_KNOWLEDGE_ITEM", "INSTRUCTION_QUERY")),
    }


def _shipped(name: str) -> str:
    return files("omnimem_eval.evolve").joinpath("seeds", f"{name}.py.txt").read_text(encoding="utf-8")


def _lock(stack: ExitStack, folder: Path) -> None:
    with writing_in(folder):
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / "run.lock").acquire(blocking=False))
        except Timeout as error:
            raise InputError(f"Another command is evolving in {folder}. Wait, or give another --out.") from error


def _settings(task: str, options: Options, cases: Sequence[Case], seeds: dict[str, str], memory: Memory) -> Any:
    """What a run cannot change when it resumes."""
    asked = [[case.namespace, [(one.text, one.answer, [*one.clues]) for one in case.questions]] for case in cases]
    return {
        "task": Path(task).name,
        **{name: getattr(options, name) for name in _FIXED_OPTIONS},
        "choice of histories": digest(asked),
        "start": digest([*seeds.values()]),
        "config": digest(redacted(memory.config.model_dump(mode="json"))),
    }


def _meter_chat(memory: Memory, calls: Calls, budget: Budget) -> None:
    """Every model's calls are cached. The chat model's other calls are charged to the budget."""

    def build(role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        if role == "chat":
            metered = Metered(budget, "agent", build_backend(role, spec, revision, device))
            return calls.wrap(role, metered, without_speed_settings(spec.model_dump(mode="json")))
        return calls.build(role, spec, revision, device)

    memory.workspace.models.build_with(build)


def _reflector_model(name: str, options: Options) -> ChatModel:
    if name.startswith("local:"):
        model: ChatModel = load_backend("chat", "transformers")(name.removeprefix("local:"), device=options.device)
    else:
        server = {"base_url": options.reflector_url, "api_key_env": options.reflector_api_key_env}
        model = load_backend("chat", "openai")(name, timeout=900.0, **server)
    return model


def _save(run: Run, folder: Path) -> None:
    """Save the run, and say how its newest program did."""
    run.save(folder)
    one = run.candidates[-1]
    outcome = "discarded" if one.score is None else f"{one.score:.3f}{', dropped early' * one.dropped}"
    fault = "" if one.scores else f" ({one.faults[-1]})"
    status(one_line(f"Program {one.number}: {outcome}{fault}. {one.note}"))
