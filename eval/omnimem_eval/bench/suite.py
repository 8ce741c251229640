"""Run the chosen parts one after another, and report each as it ends."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from omnimem import Config, InputError
from omnimem.base.disk import writing_in
from omnimem.cli.output import say, say_json, status
from omnimem.sources.tiers import History, find_histories
from omnimem_eval.bench import indexing, material, pipeline, report, text
from omnimem_eval.bench.cli import Part
from omnimem_eval.bench.encoding import Sweep, describe_machine
from omnimem_eval.bench.peers import Peers
from omnimem_eval.bench.questions import Questions
from omnimem_eval.bench.report import Comparison
from omnimem_eval.bench.scale import Growth
from omnimem_eval.bench.serving import Processes
from omnimem_models.runtime.checkpoint import quiet_transformers
from omnimem_models.runtime.hardware import place

_KINDS = {Part.PICTURES: "image", Part.VIDEOS: "video", Part.RECORDINGS: "audio"}
_TURNS = 10_000
_MOST_PROBED = 20_000


def run(
    only: Sequence[Part],
    data: Path | None,
    scale: float,
    out: Path,
    name: str,
    device: str,
    json: bool,
    against: Path | None,
    conversation: Path | None,
) -> None:
    config = Config.load(name)
    config = config.model_copy(update={"sound": config.sound.model_copy(update={"enabled": False})})  # no peer hears
    history = _history(data)
    if Part.HISTORY in only and not history:
        raise InputError(f"--only history needs a {indexing.TIER.upper()} tier. Name its folder with --data.")
    usual = [*_KINDS, Part.TEXT, Part.SEARCH]
    usual += [*[Part.HISTORY] * bool(history), *[Part.PIPELINE] * (not place(device).on_cpu)]
    parts, found = only or usual, list[Comparison]()
    setting = {**describe_machine(device), "config": name, "files": "given" if data else "generated"}
    with writing_in(out):
        out.mkdir(parents=True, exist_ok=True)
        scratch_folder = TemporaryDirectory(dir=out)
    show = status if json else say
    show("".join(f"{key}: {value}\n" for key, value in setting.items()))
    with scratch_folder as scratch, quiet_transformers():
        peers = Peers(config, device, Path(scratch))
        questions = Questions(name, device, peers.folder, scale, against, conversation)
        asked = questions.compare(Part.RECALL in parts, Part.ASK in parts) if {Part.RECALL, Part.ASK} & {*parts} else ()
        for comparisons in (
            asked,
            _device(parts, scale, peers),
            _media(parts, data, history, scale, peers),
            _store(parts, scale, peers),
        ):
            for comparison in comparisons:
                found.append(comparison)
                show(report.as_text(comparison))
                with writing_in(out):
                    report.save(out, setting, found)
    if not found:
        raise InputError("Nothing was measured. Give --data a folder with more media, or leave it out.")
    if json:
        say_json(report.as_json(setting, found))
    status(f"Saved bench.json and bench.svg in {out}.")


def _history(data: Path | None) -> History | None:
    if data and not data.is_dir():
        raise InputError(f"{data} is not a folder. Give --data a folder of media, or leave it out.")
    has_tiers = data and any(path.name.lower().startswith("benchmark_") for path in data.glob("data/*/*.json"))
    return find_histories(data, indexing.TIER, None)[0] if data and has_tiers else None


def _device(parts: Sequence[Part], scale: float, peers: Peers) -> Iterator[Comparison]:
    if Part.PIPELINE in parts:
        yield from pipeline.compare(peers.config, peers.device, peers.folder, scale)
    if Part.ENCODING in parts:
        yield from Sweep.for_device(peers.device, peers.folder).run()


def _media(
    parts: Sequence[Part], data: Path | None, history: History | None, scale: float, peers: Peers
) -> Iterator[Comparison]:
    kinds = {part: kind for part, kind in _KINDS.items() if part in parts or Part.HISTORY in parts}
    if not kinds:
        return
    counts = {kind: 1 + math.ceil(scale * count) for kind, count in indexing.SAMPLES.items()}
    if history:
        paths = indexing.files_of(history)
    elif data:
        paths = sorted(path.absolute() for path in data.rglob("[!.]*") if path.is_file())[:_MOST_PROBED]
    else:
        paths = material.generate_media(peers.folder / "files", counts)
    items, rates = material.probe_media(paths), {}
    for part, kind in kinds.items():
        if len(sample := [item for item in items if item.info.modality == kind][: counts[kind]]) < 2:
            status(f"Skipped {part}: {data} has fewer than two.")
            continue
        yield (comparison := indexing.compare(peers, sample))
        if rate := comparison.bars[0].value:
            rates[kind] = rate
    if data and history and Part.HISTORY in parts:
        if untimed := {item.info.modality for item in items} - rates.keys():
            status(f"Skipped the whole history: the plain loop was not timed on {min(untimed)} files.")
        else:
            yield indexing.whole_history(data, history, items, rates, peers)


def _store(parts: Sequence[Part], scale: float, peers: Peers) -> Iterator[Comparison]:
    growth, turns = Growth(peers.config, peers.device, peers.folder), max(10, round(scale * _TURNS))
    if Part.TEXT in parts:
        yield text.compare(peers, scale)
    if Part.SEARCH in parts:
        yield from growth.search(turns)
    if Part.ADDS in parts:
        yield growth.adds(turns)
    if Part.MILLION in parts:
        yield growth.large(100 * turns)
    if Part.SHELL in parts:
        yield Processes(peers.config, peers.device, peers.folder).shell()
    if Part.SERVER in parts:
        yield Processes(peers.config, peers.device, peers.folder).server(scale)
