"""New rows from a fitted model, with values that their columns can hold."""

import numpy as np

from mixtura.arrays import Ints
from mixtura.columns.domains import Domain
from mixtura.columns.schema import Schema
from mixtura.engine.model import Model
from mixtura.table import Cells, Numbers

#: A cluster with half its mass out of range keeps a millionth of it, which is then moved inside.
_REDRAWS = 20


def draw_within(
    model: Model, schema: Schema, n_rows: int, rng: np.random.Generator
) -> tuple[dict[str, Cells], Ints]:
    """The cells and the rows' clusters. A number out of its column's range is drawn again, given
    the rest of its row, and all are rounded as their columns are."""
    labels = rng.choice(model.n_components, n_rows, p=model.prior.proportions)
    drawn: dict[str, Cells] = {}
    for block, parameters in model.parts():
        domains = [Domain(*schema.domains.get(column.name, ())) for column in block.columns]
        cells = [column.blank(n_rows) for column in block.columns]
        for _ in range(_REDRAWS):
            complete = block.draw(parameters, cells, labels, rng)
            cells = list(map(_without_impossible, complete, domains, strict=False))
            if not any(column.incomplete.any() for column in cells):
                break
        for column, found, domain in zip(block.columns, complete, domains, strict=True):
            if isinstance(found, Numbers):
                endless = np.full(n_rows, np.inf)
                found = Numbers(domain.kept(domain.possible(found.values), -endless, endless))
            drawn[column.name] = found
    return drawn, model.clusters[labels]


def _without_impossible(cells: Cells, domain: Domain) -> Cells:
    if not isinstance(cells, Numbers):
        return cells
    values = cells.values if domain.decimals is None else cells.values.round(domain.decimals)
    least = -np.inf if domain.least is None else domain.least
    outside = (values < least) | (values > (domain.most or np.inf))
    return cells.without(outside | (domain.possible(values) != values))
