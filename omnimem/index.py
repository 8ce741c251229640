"""`python -m omnimem.index`, the same as `python -m omnimem index`."""

import runpy
import sys

if __name__ == "__main__":
    sys.argv.insert(1, "index")
    runpy.run_module("omnimem", run_name="__main__")
