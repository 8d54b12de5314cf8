"""Drive one family's block through the engine, with no search around it."""

import numpy as np
import polars as pl

from mixtura.engine.algorithms import Budget, run
from mixtura.engine.model import Model
from mixtura.engine.observations import Observations
from mixtura.engine.prediction import Reading
from mixtura.engine.prior import Prior
from mixtura.engine.sweep import fit_memberships
from mixtura.families import assemble
from mixtura.families.base import Constraints
from mixtura.search.starts import soften
from mixtura.table import as_table


def table_of(cells):
    return as_table(pl.DataFrame({"x": cells}))


def blocks_for(family, cells, settings=""):
    return assemble([family.learn(table_of(cells), "x", None, settings)], Constraints())


def model_of(blocks, parameters):
    count = len(next(iter(parameters.arrays().values())))
    return Model(blocks, (parameters,), Prior.even(count), np.arange(count))


def log_densities(model, cells):
    return Reading.of(model, table_of(cells), 1).log_densities()


def conditional(model, cells):
    own = model.columns[0].read(table_of(cells))[0]
    return model.blocks[0].conditionals(model.parameters[0], [own])[0]


def fit(family, cells, labels=None, *, settings="", algorithm="em", weights=None, **budget):
    """A run from the given labels, or with one cluster."""
    blocks = blocks_for(family, cells, settings)
    data = Observations(table_of(cells), weights).encode(blocks, 1)
    labels = np.zeros(len(cells), dtype=int) if labels is None else labels
    count = labels.max() + 1
    model = fit_memberships(
        Model.initial(blocks, Prior.even(count)), data, soften(labels, count), 1
    )
    return run(model, data, (algorithm,), Budget(**budget))


def blurred(labels, rng, share=0.3):
    """A start that has some of the labels wrong."""
    return np.where(rng.random(len(labels)) < share, rng.permutation(labels), labels)


def never_falls(history):
    return np.diff(history).min() >= -1e-10 * np.abs(history).max()
