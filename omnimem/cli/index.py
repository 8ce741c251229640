"""The main job: index folders and chat exports, or the histories of a benchmark tier."""

import mimetypes
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from omnimem.base.errors import InputError, MediaError
from omnimem.base.types import Attachment, Describe, Report, to_json
from omnimem.cli.options import DEFAULT_NAMESPACE, Json, MemoryOptions
from omnimem.cli.output import counted, duration, progress_bars, say, say_json, size, status
from omnimem.cli.summary import fail_for_files, say_round, say_summary, say_what_is_left
from omnimem.sources.folders import existing

if TYPE_CHECKING:
    from omnimem.memory import Memory
    from omnimem.sources.tiers import History

Mode = Literal["raw", "caption"]

_WORTH_A_BAR = 20


@dataclass(frozen=True)
class _IndexOptions(MemoryOptions):
    namespace: Annotated[str | None, Option(help="Default: default, or for a tier like 00001-512k.")] = None
    engine: Annotated[Literal["local", "ray"], Option(help="Encode here, or on a Ray cluster.")] = "local"
    json: Json = False

    def open_for(self, namespace: str) -> "Memory":
        """The namespace that the user named, or else this one."""
        return replace(self, namespace=self.namespace or namespace).open_or_create(self.engine)


def index(
    options: _IndexOptions,
    paths: Annotated[list[Path] | None, Argument(help="Folders, media, documents, notes, chat exports.")] = None,
    tier: Annotated[str | None, Option(help="An OmniMemBench tier: 128K, 256K, 512K or 1M.")] = None,
    data: Annotated[Path | None, Option(help="The folder that holds the tiers' data/. Default: download it.")] = None,
    media: Annotated[Path | None, Option(help="The folder that holds multimodal/. Default: --data.")] = None,
    character: Annotated[str | None, Option(help="One character, like 00001. Default: all.")] = None,
    mode: Annotated[Mode | None, Option(help="Ignore the tier's captions (raw, the default) or store them.")] = None,
    describe: Annotated[
        Describe | None,
        Option(
            help="Captions and OCR (all), OCR of documents only (text), or neither. Default: all on CUDA, else text."
        ),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="For a WhatsApp chat whose dates leave the order open.")
    ] = None,
    watch: Annotated[bool, Option("--watch", help="Go on to follow the folders' changes, until Ctrl-C.")] = False,
) -> None:
    """Index folders, files and chat exports, or a benchmark tier. With neither, finish unfinished work."""
    if tier is None:
        if data or media or character or mode:
            raise InputError("--data, --media, --character and --mode go with --tier. Add one, like --tier 512K.")
        (_watch if watch else _index_paths)(options, paths or [], describe, date_order)
    elif watch:
        raise InputError("--watch follows folders, not a tier. Leave out one of the two.")
    elif paths:
        raise InputError("Give either paths or --tier, not both.")
    else:
        from omnimem.sources.hub import download_tier
        from omnimem.sources.tiers import find_histories, tier_name

        tier = tier_name(tier)
        histories = find_histories(data or download_tier(tier, character), tier, character)
        _index_tier(options, histories, media, mode or "raw", describe)


def _index_paths(options: _IndexOptions, paths: list[Path], describe: Describe | None, date_order: str | None) -> None:
    from omnimem.sources.exports import LEFT_OUT

    if paths:
        existing(paths)  # before a store is made
        names = [DEFAULT_NAMESPACE]
    else:
        with options.open() as memory:
            names = [options.namespace] if options.namespace else memory.namespaces()
    results, failed, found = [], [], 0
    for name in names:
        with options.open_for(name) as memory:
            with progress_bars() as progress:
                report = memory.index(*paths, describe=describe, date_order=date_order, progress=progress)
            results.append(_summarise(options, memory, report))
        failed += [failure for failure in report.failed if failure.reason != LEFT_OUT]  # which is no one's mistake
        found += len(report.ids) + report.forgotten
    if options.json:
        say_json(results)
    fail_for_files(failed, "indexed")
    if paths and not found:
        raise InputError(
            "Nothing there can be indexed. Give pictures, recordings, videos, documents, notes, mail, calendars, "
            "JSON Lines turns, or an export of ChatGPT, Claude, WhatsApp or Telegram (as JSON, not HTML)."
        )


def _watch(options: _IndexOptions, paths: list[Path], describe: Describe | None, date_order: str | None) -> None:
    from omnimem.ingest.watching import checked_folders

    folders = len({*checked_folders(paths)})  # before a store is made
    with options.open_for(DEFAULT_NAMESPACE) as memory, progress_bars() as show:
        count = 0

        def progress(stage: str, done: int, total: int) -> None:
            if count < folders or total >= _WORTH_A_BAR:
                show(stage, done, total)

        try:
            for report in memory.watch(*paths, describe=describe, date_order=date_order, progress=progress):
                if options.json:
                    say(to_json(_summarise(options, memory, report)))
                elif count < folders:
                    say_summary(memory, report)
                else:
                    say_round(report)
                if (count := count + 1) == folders:
                    status("Watching for changes. Ctrl-C stops.")
        except KeyboardInterrupt:
            status("Stopped. The next run takes up what is left.")


def _index_tier(
    options: _IndexOptions, histories: Sequence["History"], media: Path | None, mode: Mode, describe: Describe | None
) -> None:
    from omnimem.sources.tiers import rebuild_command

    if len(histories) > 1 and options.namespace:
        raise InputError("Each character needs a namespace of its own. Add --character, or leave out --namespace.")
    _say_estimate(options, histories, media, mode, describe)
    results, failed, lacking = [], set(), []
    for history in histories:
        with options.open_for(history.namespace(mode)) as memory:
            with progress_bars() as progress:
                report = memory.add_many(history.turns(media, mode), describe=describe, progress=progress)
            results.append(_summarise(options, memory, report))
        failed |= {failure.source for failure in report.failed}
        lacking += [history.character] if report.failed else []
    if options.json:
        say_json(results)
    if failed:
        raise MediaError(
            f"{counted(len(failed), 'media file')} missing or unreadable; the turns and all other files are indexed. "
            "The benchmark ships without media. Rebuild them in a clone of github.com/jshmshijh/OmniMemBench:\n"
            f"    {rebuild_command(lacking)}\n"
            "Then run this command again with --media naming the folder that holds multimodal/."
        )


def _say_estimate(
    options: _IndexOptions, histories: Sequence["History"], media: Path | None, mode: Mode, describe: Describe | None
) -> None:
    """Also reads every tier file, so that a bad one is met before hours of work."""
    from omnimem.admin.machine import Workload
    from omnimem.ingest.indexer import describe_mode
    from omnimem.runtime.plugins import probe_hardware

    work = Workload()
    for history in histories:
        turns = history.turns(media, mode)
        sources = [str(item.source) for turn in turns for item in turn.media if isinstance(item, Attachment)]
        work.add(len(turns), ((source, _modality(source)) for source in sources))
    if len(histories) == 1:
        return
    with options.open_for(histories[0].namespace(mode)) as memory:
        hardware = probe_hardware(options.device)
        described = describe_mode(describe, memory.config, lambda: hardware)
    status(
        f"{len(histories)} characters, {work.turns:,} turns and {len(work.files):,} distinct files. Estimate: about "
        f"{duration(work.seconds(described, hardware))} on {hardware.device} and {size(work.disk_bytes())} of disk, "
        "less whatever is indexed already."
    )


def _summarise(options: _IndexOptions, memory: "Memory", report: Report) -> dict[str, Any]:
    """Prints the summary as text, unless JSON is wanted, and returns its JSON form."""
    if not options.json:
        say_summary(memory, report)
        if report.added or report.updated or report.encoded:
            say_what_is_left(memory, report, options.device)
    return {"namespace": memory.namespace, "records": len(memory), **asdict(report)}


def _modality(source: str) -> str:
    kind = (mimetypes.guess_type(source)[0] or "").split("/")[0]
    return kind if kind in ("image", "audio") else "video"
