"""What keeps a run's figures from being set beside published ones. Every file of results says it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from more_itertools import map_reduce

from omnimem.cli.output import counted
from omnimem_eval.benchmarks import BENCHMARKS
from omnimem_eval.benchmarks.longmemeval import is_abstention
from omnimem_eval.benchmarks.outside import UNANSWERABLE
from omnimem_eval.files import write_file
from omnimem_eval.metrics import stems
from omnimem_eval.runs.record import Answered, Line
from omnimem_eval.types import Case, Official, Question


def caveats(found: Sequence[Answered], cases: Sequence[Case], overview: Mapping[str, Any]) -> list[str]:
    settings, sound = overview["settings"], [one.line for one in found if one.line.outcome.error is None]
    official = BENCHMARKS[settings["benchmark"]].OFFICIAL
    said = [*_of_judge(overview["judge"], official, sound), *_of_leniency(found), *_of_settings(settings, official)]
    said += [*shortfall(cases), *gaps(found, cases)]
    if errors := len(found) - len(sound):
        said.append(f"Partial: {counted(errors, 'question')} ended in an error, which no mean includes.")
    if overview["unread_media"]:
        said.append("Partial: some media files could not be read.")
    return said


def is_official(judge: str, official: Official) -> bool:
    """A provider may put its own prefix before the name."""
    return judge.rpartition("/")[2].lower() == official.judge


def sizes(cases: Sequence[Case]) -> Counter[str | None]:
    """Return the number of questions by tier. Cases may overlap."""
    return Counter(tier for tier, _, _ in {(case.tier, case.id, one.id) for case in cases for one in case.questions})


def shortfall(cases: Sequence[Case]) -> Iterator[str]:
    """Say where these are not as many questions as the published benchmark has."""
    asked = sizes(cases)
    official = BENCHMARKS[cases[0].benchmark].OFFICIAL.questions if cases else {}
    counts = [
        f"{asked[tier]:,} questions{f' at {tier}' if tier else ''}, where it has {size:,}"
        for tier, size in official.items()
        if asked[tier] not in (0, size)
    ]
    if counts:
        yield f"This is not the whole published benchmark: {'; '.join(counts)}."


def gaps(found: Sequence[Answered], cases: Sequence[Case]) -> Iterator[str]:
    asked = sizes(cases).total()
    for name, count in Counter(one.line.outcome.system for one in found).items():
        if count < asked:
            yield f"Partial: {name} has outcomes for {count} of {asked} questions."


def mark(files: Sequence[Path], said: Sequence[str]) -> None:
    """A benchmark's own files of replies have no place for remarks, so these go beside them."""
    for path in {file.with_name("caveats.txt") for file in files}:
        if said:
            write_file(path, "".join(f"{caveat}\n" for caveat in said))
        else:
            path.unlink(missing_ok=True)


def _of_judge(judge: str | None, official: Official, lines: Sequence[Line]) -> Iterator[str]:
    if judge is None or not any(line.verdicts or line.unjudged for line in lines):
        return
    if not is_official(judge, official):
        other = f", not by the benchmark's {official.judge}" if official.judge else ""
        yield f"Judged by {judge}{other}. These are that judge's scores, and not comparable with published ones."
    elif any(line.prompts == "omnimem" for line in lines):
        yield "The judge had omnimem's wording of the rules. The benchmark's own prompts may give other scores."
    by_rules = map_reduce(lines, lambda line: line.judge and (line.rules or "unknown"))
    if left := len(by_rules.pop(None, ())):
        yield f"Partial: {left} outcomes have not been judged. Run their commands again with --judge {judge}."
    if len(by_rules) > 1:
        yield "The outcomes were judged by different prompts or options. Run their commands again with the same."
    if failed := [reason for line in lines for reason in dict.fromkeys(line.unjudged.values())]:
        yield (
            f"Partial: {counted(len(failed), 'judgment')} gave no verdict, which no judged mean includes. "
            f"With --no-cache the judge is asked anew. The first: {failed[0]}"
        )


def _of_leniency(found: Sequence[Answered]) -> Iterator[str]:
    """This fault of small judges shows without a second opinion. Their verdicts are left as they gave them."""
    declined = [
        one.line.verdicts
        for one in found
        if stems(one.line.outcome.answer or "") == stems("Not mentioned") and _has_answer(one.question)
    ]
    if credited := sum(bool(one.get("llm_judge") or one.get("accuracy")) for one in declined):
        yield (
            f"The judge gave credit to {credited} of {counted(len(declined), 'abstention')} on questions that have an "
            "answer, so its scores are too high. Choose a stronger --judge."
        )


def _has_answer(question: Question) -> bool:
    return question.type not in ("REF", UNANSWERABLE) and not is_abstention(question)


def _of_settings(settings: Mapping[str, Any], official: Official) -> Iterator[str]:
    if settings["sample"]:
        yield f"A sample: --sample {settings['sample']} --seed {settings['seed']}."
    if settings["paraphrases"]:
        yield "The questions were paraphrased."
    if official.k not in (None, settings["k"]):
        yield f"K is {settings['k']}, where published results have {official.k}."
