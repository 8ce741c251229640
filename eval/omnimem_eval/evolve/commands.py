"""Set a run up in its folder, and report on it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from omnimem import InputError, Memory
from omnimem.base.disk import PRIVATE_FOLDER, writing_in
from omnimem.base.redaction import redacted
from omnimem.base.text_files import read_text
from omnimem.cli.output import one_line, progress_bars, say, say_json, status
from omnimem.programs.interface import Limits, ProgramError
from omnimem.programs.program import pass_gates
from omnimem.protocols import ChatModel
from omnimem.runtime.config import ModelSpec
from omnimem.runtime.plugins import build_backend, load_backend, suggest
from omnimem_eval.calls import CachedStore, Calls, digest
from omnimem_eval.evolve.cli import Options
from omnimem_eval.evolve.record import Run, write_inspector
from omnimem_eval.evolve.reflector import Reflector
from omnimem_eval.evolve.search import Budget, Metered, Mutator, Search
from omnimem_eval.evolve.tasks import Asked, Evaluator, cases_of, scorer_named
from omnimem_eval.evolve.tuner import Tuner, tunable_constants
from omnimem_eval.files import write_file
from omnimem_eval.types import Case

SEEDS = ("vector", "summariser", "experience", "omnimem")

_FIXED_OPTIONS = ("score", "reflector", "static", "test_size", "seed", "seconds")


def gated(name: str, limits: Limits) -> str:
    """Return the source of a seed that ships or of a file, once it has passed the gates."""
    if name not in SEEDS and not Path(name).exists():
        raise InputError(f"{name!r} is neither a file nor a seed. {suggest(name, SEEDS)}")
    shipped = files("omnimem_eval.evolve").joinpath("seeds", f"{name}.py.txt")
    source = shipped.read_text(encoding="utf-8") if name in SEEDS else read_text(Path(name))
    try:
        tunable_constants(source)
        pass_gates(source, limits)
    except ProgramError as fault:
        raise ProgramError(f"{name} fails its gates. {fault}") from fault
    return source


def evolve(task: str, options: Options) -> None:
    limits, out = Limits(seconds=options.seconds), options.out.expanduser().absolute()
    cases = cases_of(task, options.data, options.tier, options.history or [], options.score)
    seeds = {name: gated(name, limits) for name in options.start or SEEDS}
    scorer, held_out = scorer_named(options.score), max(1, round(len(cases) / 3))
    seen, unseen = _asked(cases[:-held_out], None), _asked(cases[-held_out:], options.test_size)
    with ExitStack() as stack:
        _lock(stack, out)
        store = stack.enter_context(
            closing(CachedStore(options.store or out / "store", options.config, options.device))
        )
        memory = stack.enter_context(store.open("default"))
        run = Run.resume(out, _settings(task, options, cases, seeds, memory))
        if "chat" in memory.config.models() and not memory.config.chat_reads_turns:
            status("The [chat] model only answers. To let programs send it every turn, set chat = true in [knowledge].")
        budget = Budget(out / "calls.jsonl", options.max_calls, options.max_tokens)
        _meter_chat(memory, store.calls, budget)
        evaluator = Evaluator(memory, scorer, limits, stack.enter_context(progress_bars()))
        mutator: Mutator = Tuner()
        if options.reflector:
            model = Metered(budget, "reflector", _reflector_model(options.reflector, options))
            mutator = Reflector(model, limits, options.reply_tokens, lambda: evaluator.resources(cases[0]).turns[0][1])
        search = Search(run, evaluator, mutator, budget, lambda: _save(run, out), seen, options)
        search.evolve(seeds)
        search.test(unseen)
        run.save(out)
    report(out, options.json)


def report(folder: Path, as_json: bool) -> None:
    run = Run.load(folder)
    if not run.pool:
        raise InputError(f"No program in {folder} has a score yet. Run the evolution again, to resume it.")
    winner, children = run.best(), [one for one in run.candidates if one.iteration]
    write_file(folder / "winner.py", winner.source)
    write_inspector(run, folder / "inspector.html")
    passed = sum(one.score is not None for one in children)
    if as_json:
        summary = run.model_dump(include={"verdict", "stopped"})
        counts = {"children": len(children), "passed": passed}
        say_json({"winner": winner.number, "score": winner.score, **counts, **summary})
        return
    say(f"{passed} of {len(children)} children passed the gates. Program {winner.number} scores {winner.score:.3f}.")
    if children and not winner.iteration:
        say("It is a seed: no child did better. Try more iterations, or harder questions.")
    if verdict := run.verdict:
        say(f"On {verdict.gain.n} questions of the unseen {', '.join(verdict.histories)}, with 95% intervals:")
        say(f"  winner {verdict.winner_score.text(3)}; best seed {verdict.seed_score.text(3)}")
        say(f"  gain   {verdict.gain.text(3)}")
    for warning in filter(None, [*(verdict.faults if verdict else ()), run.stopped]):
        say(warning)
    say(f'Inspect {folder / "inspector.html"}. To use the winner, put in a config: program = "{folder / "winner.py"}"')


def _asked(cases: Sequence[Case], size: int | None) -> list[Asked]:
    """Return all the questions, or a sample that is the same each time."""
    every = [(case, question) for case in cases for question in case.questions]
    drawn = sorted(range(len(every)), key=lambda at: digest(every[at][0].id, every[at][1].text))[:size]
    return [every[at] for at in sorted(drawn)]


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
    """The chat model's calls are charged to the budget. Those of the other models are cached."""

    def build(role: str, spec: ModelSpec, revision: str | None, device: str) -> Any:
        if role == "chat":
            return Metered(budget, "agent", build_backend(role, spec, revision, device))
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
    outcome = "discarded" if one.score is None else f"{one.score:.3f}"
    fault = "" if one.scores else f" ({one.faults[-1]})"
    status(one_line(f"Program {one.number}: {outcome}{fault}. {one.note}"))
