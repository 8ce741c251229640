"""Runs llama.cpp's server on the loopback interface, with a model that llama.cpp's own converter has made."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from omnimem_models.runtime.checkpoint import Checkpoint

FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "omnimem-tests" / "llama"
SERVER = shutil.which("llama-server") or shutil.which("llama-server", path=FOLDER / "server" / "bin")
CONVERTER = FOLDER / "converter"

_LISTENING = re.compile(r"server is listening on (http://127\.0\.0\.1:\d+)")
_START_SECONDS = 120
_CONVERT_BOTH = """
import sys, convert_hf_to_gguf
from conversion.smolvlm import SmolVLMModel

def shrunk(self, tensor, name, block):  # every other position each way, for 256 pixels in place of 512
    if "position_embedding" in name:
        tensor = tensor.reshape(32, 32, -1)[::2, ::2].reshape(256, -1)
    return super(SmolVLMModel, self).modify_tensors(tensor, name, block)

SmolVLMModel.modify_tensors = shrunk
source, target = sys.argv[1:]
for name, *options in (["model", "--outtype", "q8_0"], ["projector", "--mmproj", "--outtype", "f32"]):
    sys.argv[1:] = [source, "--outfile", f"{target}/{name}.gguf", *options]
    convert_hf_to_gguf.main()
"""  # in one process, since most of the time goes into importing PyTorch


def converted(model):
    """The cached folder with SmolVLM's `model.gguf` and `projector.gguf`.

    It reads a picture as one tile of 256 pixels: one of 512 takes over a minute in conda-forge's build.
    """
    checkpoint = Checkpoint(model)
    folder = FOLDER / checkpoint.revision
    if not folder.is_dir():
        with TemporaryDirectory(dir=FOLDER) as work:
            source, target = Path(work, "source"), Path(work, "target")
            shutil.copytree(checkpoint.folder, source, copy_function=os.symlink)
            vision = checkpoint.settings("config.json")["vision_config"] | {"image_size": 256}
            changes = {
                "config.json": {"vision_config": vision},
                "preprocessor_config.json": {"size": {"longest_edge": 0}},
            }
            for name, change in changes.items():
                (source / name).unlink()
                (source / name).write_text(json.dumps(checkpoint.settings(name) | change))
            target.mkdir()
            subprocess.run([sys.executable, "-c", _CONVERT_BOTH, source, target], cwd=CONVERTER, check=True)
            target.rename(folder)
    return folder


@contextmanager
def llama_server(log_path, *options):
    """Serve two requests at a time, of 512 tokens each, on a free port. Yields the base URL."""
    command = [SERVER, "--host", "127.0.0.1", "--port", "0", "--ctx-size", "1024", "--parallel", "2", *options]
    command += ["--threads", "1", "--no-warmup", "--fit", "off"]  # more threads stall each other on a busy runner
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"OMP_NUM_THREADS": "1"})
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not (found := _LISTENING.search(output := log_path.read_text(errors="replace"))):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"llama-server did not start:\n{output[-3000:]}")
            time.sleep(0.05)
        yield found[1] + "/v1"
    finally:
        process.kill()
        process.wait()
