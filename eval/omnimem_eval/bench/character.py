"""Time the whole command on one history of a tier, twice, against what the plain loop would need."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from omnimem.base.errors import OmnimemError
from omnimem.base.types import Attachment
from omnimem.sources.tiers import History
from omnimem_eval.bench.material import Item
from omnimem_eval.bench.peers import Peers
from omnimem_eval.bench.results import Bar, Comparison, seconds_of

TIER = "512k"

_TEXT_STRIDE = 10


def files_of(history: History) -> list[Path]:
    media = (item for turn in history.turns(None, "raw") for item in turn.media)
    return sorted({Path(str(item.source)) for item in media if isinstance(item, Attachment)})


def run(data: Path, history: History, items: Sequence[Item], rates: Mapping[str, float], peers: Peers) -> Comparison:
    """`rates` are the plain loop's by kind, on samples of these items. Only omnimem pays for starting and loading."""
    texts = [turn.text for turn in history.turns(None, "raw")]
    peers.plain_texts(texts[:1])
    plain = seconds_of(lambda: peers.plain_texts(texts[::_TEXT_STRIDE])) * len(texts) / len(texts[::_TEXT_STRIDE])
    plain += sum(item.amount / rates[item.info.modality] for item in items)

    config = peers.folder / "config.toml"
    config.write_text(_as_toml(peers.config.model_dump(exclude_none=True)), encoding="utf-8")
    command = [sys.executable, "-m", "omnimem.index", "--tier", TIER, "--data", str(data), "--describe", "off"]
    command += ["--character", history.character, "--store", str(peers.folder / "store"), "--config", str(config)]
    first, again = (seconds_of(lambda: _run([*command, "--device", peers.device])) for _ in range(2))
    return Comparison(
        f"A whole {TIER.upper()} history, without describing",
        "histories an hour",
        [
            Bar("plain transformers loop", 3600 / plain, f"{plain:.0f} s, scaled up from the samples"),
            Bar("omnimem", 3600 / first, f"{first:.0f} s"),
        ],
        {
            "turns": len(texts),
            "files": len(items),
            "unchanged, again": f"{again:.1f} s, {again / first:.1%} of the first",
        },
    )


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OmnimemError(f"Indexing the history failed. {done.stderr.rpartition('Error: ')[2].strip()}")


def _as_toml(values: Mapping[str, object], prefix: str = "") -> str:
    """With dotted keys. JSON spells strings, numbers and lists as TOML does."""
    return "".join(
        _as_toml(value, f"{prefix}{json.dumps(key)}.")
        if isinstance(value, Mapping)
        else f"{prefix}{json.dumps(key)} = {json.dumps(value, ensure_ascii=False)}\n"
        for key, value in values.items()
    )
