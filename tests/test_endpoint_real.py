"""EndpointChat against llama.cpp's server with a real vision model."""

import io
import logging
import os
import time
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from omnimem.base.errors import ModelError
from omnimem.protocols import Picture, Prompt, Result, Tool
from omnimem_models.endpoint import EndpointChat
from support import llama_server as llama

pytestmark = pytest.mark.weights

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
COLOUR_QUESTION = "What colour is this picture? Answer in one word."
STORY = "Write a long story about a fox."
TOO_LONG = Prompt(["word " * 2000])


@pytest.fixture(scope="module")
def weights():
    if not (llama.SERVER and llama.CONVERTER.is_dir()):
        reason = "llama-server or its converter is missing. Run tests/support/install_llama."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return llama.converted(MODEL)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("llama") / "log.txt"


@pytest.fixture(scope="module")
def url(weights, log):
    """A server that takes no pictures, and whose template knows tools."""
    template = Path(__file__).parent / "support" / "tool_calls.jinja"
    with llama.llama_server(log, "--model", weights / "model.gguf", "--chat-template-file", template) as url:
        yield url


@pytest.fixture
def chat(url):
    with closing(EndpointChat("any", base_url=url, concurrency=2)) as chat:
        yield chat


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (256, 256), colour).save(file, "JPEG")
    return Picture(file.getvalue())


def test_the_model_sees_each_picture_and_a_damaged_one_costs_only_itself(weights, tmp_path):
    options = ["--model", weights / "model.gguf", "--mmproj", weights / "projector.gguf"]
    with llama.llama_server(tmp_path / "log.txt", *options) as url, closing(EndpointChat("any", base_url=url)) as chat:
        (damaged,) = chat.complete([Prompt([Picture(b"no JPEG"), COLOUR_QUESTION], max_tokens=16)])
        seen = chat.complete([Prompt([picture(one), COLOUR_QUESTION], max_tokens=16) for one in ("red", "blue")])
    assert "1 of 1 picture" in damaged.notes[0]
    assert [reply.text.lower().strip(".").split()[-1] for reply in seen] == ["red", "blue"]


def test_a_server_without_a_projector_gets_the_text(chat, caplog):
    caplog.set_level(logging.INFO)
    (reply,) = chat.complete([Prompt([picture("red"), "Caption: a green picture.", COLOUR_QUESTION], max_tokens=16)])
    assert "green" in reply.text.lower()
    assert "1 of 1 picture" in reply.notes[0]
    assert "now use {'max_images': 0}" in caplog.text
    assert caplog.text.count("HTTP Request") == 2  # its 500 is not retried


def test_a_native_call_and_its_result(chat):
    """The template shows the model example calls while tools are offered, so the second prompt offers none."""
    search = Tool("search", "Search the memory.", {"words": {"type": "string"}})
    (reply,) = chat.complete([Prompt(["Search for the kayak."], max_tokens=40, tools=[search])])
    (call,) = reply.calls
    assert (call.name, call.arguments) == ("search", {"words": "kayak"})
    assert call.id  # one that was read from text has none
    result = Result(call, "The kayak is green. What colour is the kayak? Answer in one word.")
    (reply,) = chat.complete([Prompt(["Search for the kayak."], max_tokens=16, results=[result])])
    assert "green" in reply.text.lower()


def test_a_cut_off_reply_is_an_error(chat):
    with pytest.raises(ModelError, match="cut off at 4 tokens"):
        chat.complete([Prompt([STORY], max_tokens=1)])


def test_a_prompt_beyond_the_context_names_the_remedy_and_stops_the_batchs_stream(chat, log):
    """The story is under way once the short reply has made room for the third prompt."""
    start = len(log.read_bytes())
    with pytest.raises(ModelError, match="larger context"):
        chat.complete([Prompt([STORY], max_tokens=400), Prompt([COLOUR_QUESTION], max_tokens=16), TOO_LONG])
    deadline = time.monotonic() + 30
    while (said := log.read_bytes()[start:]).count(b"stop processing") < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (said.count(b"stop processing"), said.count(b"total time")) == (3, 1)  # three ended, and one was finished
