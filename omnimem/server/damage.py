"""Tell a client that a file which it sent was cut short. The server's log does not reach it."""

from dataclasses import dataclass, field

from omnimem.base.types import Record
from omnimem.memory import Memory


@dataclass(frozen=True)
class DamagedRecord(Record):
    """A record with files that are cut short. Each of the `warnings` says what is kept of one."""

    warnings: list[str] = field(default_factory=list)


def damage_in(memory: Memory, record: Record) -> list[str]:
    turns = memory.workspace.tables.turns
    keys = [key] if (key := turns.key_of(record.id)) else []
    links = (link for entry in turns.entries(keys) for link in entry.links)
    return [f"{link.name} {link.file.damage}." for link in links if link.file and link.file.damage]
