"""An endpoint that is set for answers is sent the evidence for questions, and nothing else."""

import pytest

from omnimem import Config, Memory, Turn
from omnimem.programs.interface import Limits
from omnimem.server.consolidator import Consolidator
from omnimem_eval.evolve.commands import gated
from support.make import photo
from support.mock_endpoint import MockEndpoint
from support.openclaw_host import eventually

HOME = Turn("I live in Bristol.", at="2024-03-02")


@pytest.fixture
def server():
    with MockEndpoint(default="None") as server:
        yield server


@pytest.fixture
def chat(server):
    return {"backend": "openai", "model": "m", "base_url": server.url}


def test_describing_consolidating_and_recalling_send_nothing(open_memory, server, chat, tmp_path):
    memory = open_memory(chat=chat, describe="all", knowledge={"routing": True})
    assert memory.add_many([HOME, Turn(media=[photo(tmp_path / "a.png", "blue")])]).described == 1
    consolidator = Consolidator(memory, memory.namespaces, pause=0)
    consolidator.touch(memory.namespace)
    eventually(memory.episodes)
    consolidator.close()
    assert memory.facts() and memory.context("Where do I live?").hits
    assert server.requests == []
    memory.ask("Where do I live?")
    assert len(server.requests) == 1


@pytest.mark.parametrize("is_released", [False, True])
def test_a_recorded_default_does_not_count_as_written(open_memory, server, chat, is_released):
    memory = open_memory(chat=chat, knowledge={"chat": True, "links": True})
    memory.add_many([HOME])
    if is_released:  # which recorded the whole section, and no mark
        store = memory.workspace.tables.store
        with store.transaction():
            store.set_setting("chat_chosen", None)
    with Memory(memory.path) as reopened:
        assert reopened.config.knowledge == Config.load().knowledge.model_copy(
            update={"links": True, "chat": None if is_released else True}
        )
        reopened.consolidate()
    assert len(server.requests) == (0 if is_released else 1)


@pytest.mark.skipif("sys.platform != 'linux'", reason="the sandbox needs Linux")
def test_a_program_gets_the_endpoint_only_if_it_may_read_every_turn(open_memory, server, chat, tmp_path):
    (program := tmp_path / "winner.py").write_text(gated("summariser", Limits()))
    unasked = open_memory(chat=chat, program=str(program))
    unasked.add_many([HOME])
    assert unasked.recall("Where?") and server.requests == []
    open_memory(chat=chat, program=str(program), knowledge={"chat": True}).recall("Where?")
    assert "Bristol" in server.requests[0].text
