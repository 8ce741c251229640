import inspect

import pytest

from omnimem import Config, ConfigError
from omnimem.runtime.config import presets
from omnimem.runtime.plugins import load_backend


def test_every_preset_fits_its_back_ends():
    assert presets() == ["api", "default", "fast", "gpu", "multilingual", "openclip"]
    for name in presets():
        for role, spec in Config.load(name).models().items():
            assert spec.options.keys() <= inspect.signature(load_backend(role, spec.backend)).parameters.keys()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('descrbe = "all"', "Did you mean 'describe'"),
        ("[visaul]\nenabled = true", "Did you mean 'visual'"),
        ('[visual]\nmodle = "x"', r"visual\.modle.*Did you mean 'model'"),
        ("[text]\nbatchsize = 4", "Did you mean 'batch_size'"),
        ("[answer]\nmax_token = 4", "Did you mean 'max_tokens'"),
        ('[visual]\nbackend = "open_clip"', "Did you mean 'openclip'"),
        ('[chat]\nbackend = "openai"\nmodle = "x"', "Did you mean 'model'"),
        ('[text]\nprecision = "int3"', "'fp32'"),
        ("[text]\nfloor = 0.3", "go together"),
        ("[text]\nenabled = false", "cannot be disabled"),
        ('extends = "fats"', "Did you mean 'fast'"),
        ('extends = "mine.toml"', "extends itself"),
        ("[text", "not valid TOML"),
    ],
)
def test_mistakes_are_named_with_a_remedy(tmp_path, content, message):
    (path := tmp_path / "mine.toml").write_text(content)
    with pytest.raises(ConfigError, match=message):
        Config.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_changes_only_what_it_names(tmp_path, encoding):
    content = 'extends = "fast"\r\n[text]\r\nbatch_size = 2\r\n'
    (path := tmp_path / "mine.toml").write_bytes(content.encode(encoding))
    config = Config.load(path)
    assert config.text.options == {**Config.load().text.options, "batch_size": 2}
    assert config.speech == Config.load("fast").speech


def test_another_model_does_not_inherit_the_old_ones_options():
    assert Config.load("multilingual").text.options == {}


def test_another_model_stays_on_its_server_and_another_server_inherits_no_key(tmp_path):
    server = {"base_url": "http://localhost:8000/v1", "api_key_env": "HOUSE_KEY"}
    lines = [f'{key} = "{value}"' for key, value in server.items()]
    (base := tmp_path / "base.toml").write_text("\n".join(['extends = "api"', "[chat]", "max_images = 1", *lines]))

    def options(**chat):
        return Config.load({"extends": str(base), "chat": chat}).chat.options

    assert options(model="another") == server
    assert options(base_url="http://localhost:9000/v1") == {"base_url": "http://localhost:9000/v1", "max_images": 1}
    assert options(backend="transformers") == {}


def test_unasked_only_a_chat_model_in_the_process_reads_every_turn():
    assert [name for name in presets() if Config.load(name).chat_reads_turns] == ["gpu"]
    assert not Config.load({"extends": "gpu", "knowledge": {"chat": False}}).chat_reads_turns
    assert not Config.load({"knowledge": {"chat": True}}).chat_reads_turns
