"""Commands that list the voices in recordings, and name them."""

from typing import Annotated

from typer import Argument, Option

from omnimem.base.times import clock
from omnimem.base.types import Voice
from omnimem.cli.options import Options
from omnimem.cli.output import counted, duration, one_line


def voices(options: Options) -> None:
    """List the voices in the recordings, the most heard first, each with something that it said."""
    with options.open() as memory:
        found = memory.voices()
    hint = "No voice is known. `omnimem index` finds those of stored recordings, and says if it lacks the model."
    options.show(found, [*map(_voice_text, found)], hint)


def name_voice(
    options: Options,
    voice: Annotated[str, Argument(help='What it is called now, such as "Voice 2".')],
    name: Annotated[str, Argument(help='Whose it is. "" takes a name away, and a name in use joins two voices.')],
    record: Annotated[str | None, Option(help="Only in the record with this id, where it was mistaken.")] = None,
) -> None:
    """Name a voice. It is then known in other recordings, earlier and later."""
    with options.open() as memory:
        found = memory.name_voice(voice, name, record=record)
    options.show(found, [_voice_text(found)])


def _voice_text(voice: Voice) -> str:
    heard = f"{one_line(voice.name)}  {duration(voice.seconds)} in {counted(len(voice.turns), 'turn')}"
    return f"{heard}\n    turn {one_line(voice.turns[0])} at {clock(voice.start)}: {one_line(voice.text)}"
