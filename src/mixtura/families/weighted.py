"""A block whose columns count several times in the likelihood, or less than once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.base import Column, Parameters
from mixtura.families.pooled import Wrapper, of_inner


@dataclass(frozen=True)
class Weighted[C: Column, P: Parameters](Wrapper[C, P]):
    """The density is raised to the columns' weight. That scales the whole of the block's expected
    log-likelihood, so its M step stays as it is."""

    stackable = of_inner("stackable")
    n_parameters = of_inner("n_parameters")
    accumulate = of_inner("accumulate")
    maximize = of_inner("maximize")
    blend = of_inner("blend")
    collapsed = of_inner("collapsed")

    def log_density(self, parameters: P, tile: Any, out: Floats) -> Any:
        scratch = self.inner.log_density(parameters, tile, densities := np.zeros(out.shape))
        out += self.columns[0].weight * densities
        return scratch
