"""mixtura beside its peers, in one run. Prints the table of docs/performance.md.

    pip install ".[bench,dask]"
    [BASELINE=other/checkout/src] python benchmarks/run.py [SECTION ...]

With no argument it runs all sections. Peers that are not installed are marked so; mclust needs R.
With BASELINE, the commands are also timed on that version of the source.
"""

import sys
from importlib import import_module

from measuring import header

SECTIONS = {
    "real": "searches",
    "library": "searches",
    "commands": "searches",
    "many": "large",
    "rare": "large",
    "sparse": "large",
    "peers": "iterations",
    "scaling": "iterations",
    "dask": "cluster",
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        raise SystemExit(f"Unknown section {unknown.pop()}. Choose from {', '.join(SECTIONS)}.")
    header("Workload", "mixtura, s", "Beside", "Its seconds", "Ratio", "Note")
    for section in sys.argv[1:] or SECTIONS:
        getattr(import_module(SECTIONS[section]), section)()
