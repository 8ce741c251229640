"""Index a small history, and answer questions that only its media can answer."""

from dataclasses import asdict

from omnimem.cli.options import Config, Device, Json, Namespace, Store
from omnimem.cli.output import progress_bars, say, say_answer, say_json, size, status
from omnimem.cli.summary import say_summary
from omnimem.runtime.demo import QUESTIONS, turns


def demo(
    store: Store = None,
    namespace: Namespace = "demo",
    config: Config = None,
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Index a few photos, a voicemail and a video, and answer questions from them."""
    from omnimem.admin.machine import model_states
    from omnimem.memory import Memory

    with Memory(store, namespace, config, device=device) as memory:
        download = sum(model.bytes for model in model_states(memory.config, device))
        status(
            f"The demo will download {size(download)} of models, once." if download else "There is nothing to download."
        )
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
    say(f'\nAsk your own: omnimem ask "Where is the rocket?" --namespace {namespace}{where}')
