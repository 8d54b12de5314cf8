"""Compiling in other processes the kernels that a first search will want last.

numba compiles on one core. While the search compiles the kernels of independent columns, helpers
run its later steps on a few rows, and it then finds their kernels in the cache.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships
from mixtura.families import FAMILIES, assemble
from mixtura.families.base import Column, Constraints
from mixtura.families.structure import Structure

from mixtura.search.starts import Starts
from mixtura.table import as_table

#: The first scene is as long as the search's own share, and two more helpers get through the rest.
_MOST_HELPERS = 3
_HALVES = np.eye(2).repeat(10, axis=1)


class _Helpers(event.Listener):
    """They start when a kernel that can be cached is first compiled."""

    def __init__(self, count: int, stack: ExitStack) -> None:
        self.count, self.stack = count, stack

    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"].stats.cache_path is None:
            return
        count, self.count, quiet = self.count, 0, subprocess.DEVNULL
        for turn in range(count):
            # -P keeps files in the working folder from passing for modules.
            words = [sys.executable, "-P", "-m", __name__, str(turn), str(count)]
            with suppress(OSError):
                helper = subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet)
                self.stack.callback(self.stack.enter_context(helper).kill)

    def on_end(self, compiling: Any) -> None:
        """Nothing to add."""


@contextmanager
def helpers(threads: int) -> Iterator[None]:
    """One for each further thread, should anything need compiling. They end with the context."""
    # Where Python is frozen or embedded, the executable is the application itself.
    python = Path(sys.executable or "").name.lower().startswith("python")
    count = (
        min(threads - 1, _MOST_HELPERS)
        if python and not os.environ.get("MIXTURA_NO_HELPERS")
        else 0
    )
    with ExitStack() as stack, event.install_listener("numba:compile", _Helpers(count, stack)):
        yield


def _sample(family: str, holed: bool = False) -> tuple[Observations, list[Column]]:
    rows = np.random.default_rng(0).poisson(50, (_HALVES.shape[1], 3)).astype(float)
    rows[0, 0] = np.nan if holed else rows[0, 0]
    table = as_table(rows)
    return Observations(table), [FAMILIES[family].learn(table, n, None, "") for n in table.names]


def _step(family: str, code: str = "VVI", holed: bool = False) -> None:
    sample, columns = _sample(family, holed)
    blocks = assemble(columns, Constraints(Structure.parse(code)))
    fit_memberships(Model.initial(blocks, Prior.even(2)), sample.encode(blocks, 1), _HALVES)


def _start() -> None:
    Starts(*_sample("gaussian")).split(_HALVES, 0, np.random.default_rng(0))


_SCENES = (
    partial(_step, "gaussian", "VEE"),
    _start,
    partial(_step, "negative_binomial"),
    partial(_step, "poisson"),
    partial(_step, "gaussian", "EEE", holed=True),
    partial(_step, "gaussian", "VF1"),
)

if __name__ == "__main__":
    # The compiler makes many objects, and this process is soon gone.
    gc.disable()
    for scene in _SCENES[int(sys.argv[1]) :: int(sys.argv[2])]:
        scene()
