"""`omnimem bench --only encoding` from a bare checkout. Needs torch, torchvision, transformers, accelerate and einops.

python scripts/bench_encoding.py [DEVICE] [OUT]
"""

import logging
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / name) for name in (".", "encoders", "eval", "models")]


def main(device: str = "auto", out: str = "omnimem-bench") -> None:
    from omnimem_eval.bench import report
    from omnimem_eval.bench.encoding import Sweep, describe_machine

    logging.basicConfig(format="%(message)s")
    logging.getLogger("omnimem").setLevel(logging.INFO)
    setting, found = describe_machine(device), []
    print(*(f"{key}: {value}" for key, value in setting.items()), sep="\n")
    with TemporaryDirectory() as scratch:
        os.environ["OMNIMEM_CACHE"] = scratch
        for comparison in Sweep.for_device(device, Path(scratch)).run():
            print(report.as_text(comparison), flush=True)
            report.save(Path(out), setting, found := [*found, comparison])


if __name__ == "__main__":
    main(*sys.argv[1:])
