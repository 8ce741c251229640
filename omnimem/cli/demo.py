"""Index a small history, and answer questions that only its media can answer."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from omnimem.cli.options import Config, Device, Json, Namespace, Store
from omnimem.cli.output import progress_bars, say, say_answer, say_json, size, status
from omnimem.cli.summary import say_summary
from omnimem.runtime.demo import QUESTIONS, turns

if TYPE_CHECKING:
    from omnimem.admin.machine import ModelState

_CONSOLIDATING_ROLES = ("entailment", "entities")  # the demo consolidates nothing, so it never fetches these


def demo(
    store: Store = None,
    namespace: Namespace = "demo",
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Index a few photos, a voicemail, a video and a PDF, and answer questions from them."""
    from omnimem.admin.machine import model_states
    from omnimem.memory import Memory

    with Memory(store, namespace, config, device=device) as memory:
        _announce_downloads(model_states(memory.config, device))
        with progress_bars() as progress:
            report = memory.add_many(turns(), describe="all", progress=progress)
        if json:
            answers = zip(QUESTIONS, memory.ask_many(QUESTIONS), strict=True)
            say_json([{"question": question, **asdict(answer)} for question, answer in answers])
            return
        say_summary(memory, report)
        for question in QUESTIONS:
            say(f"\n> {question}")
            say_answer(memory.ask(question))
    where = f' --store "{store}"' if store else ""
    say(f'\nAsk your own: omnimem ask "When does the garage close?" --namespace {namespace}{where}')


def _announce_downloads(models: list["ModelState"]) -> None:
    used = [one for one in models if one.role not in _CONSOLIDATING_ROLES]
    missing = {one.model: one for one in used if one.state == "download"}  # two roles may share a model
    if missing:
        status(f"The demo will download {size(sum(one.bytes for one in missing.values()))} of models, once:")
    for one in missing.values():
        status(f"  {size(one.bytes):>7}  {one.model} ({one.role})")
    if unavailable := [one.model for one in used if one.state == "unavailable"]:
        status(f"Not available for download: {', '.join(unavailable)}.")
    elif not missing:
        status("There is nothing to download.")
