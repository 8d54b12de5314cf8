"""What the cells of a sparse matrix are, and the counts behind them."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy import sparse

from mixtura.arrays import Floats

type Scale = Literal["counts", "shares", "log_shares", "log2_shares", "weights"]

#: What undoes each way of normalising a row's counts, up to a factor for the row.
_INVERSES: dict[Scale, Callable[[Floats], Floats]] = {
    "shares": lambda values: values,
    "log_shares": lambda values: np.expm1(values.clip(max=100)),
    "log2_shares": lambda values: np.exp2(values.clip(max=100)) - 1,
}
#: A scale is proved if this share of the cells comes so near a whole number. Files round them, and
#: a few rows have no count of one.
_NEARLY_ALL, _NEAR = 0.9, 0.05


def scale_of(rows: sparse.csr_array) -> Scale:
    """Normalised counts are whole multiples of their row's least, and tf-idf weights are not."""
    if not (rows.data * 1.0 % 1).any():
        return "counts"
    for scale in _INVERSES:
        multiples = _multiples(rows, scale).data
        if np.mean(np.abs(multiples - multiples.round()) < _NEAR) > _NEARLY_ALL:
            return scale
    return "weights"


def as_counts(rows: sparse.csr_array, scale: Scale) -> sparse.csr_array:
    """Whole numbers, of which none is below one."""
    if scale == "counts":
        return rows
    rows = _multiples(rows, scale)
    rows.data = rows.data.round().clip(1, 1e15)
    return rows


def _multiples(rows: sparse.csr_array, scale: Scale) -> sparse.csr_array:
    """The cells in units of one count, which is the row's least; or for weights, of its mean."""
    rows = rows.astype(float)
    rows.data = _INVERSES.get(scale, _INVERSES["shares"])(rows.data)
    rows.eliminate_zeros()
    lengths = np.diff(rows.indptr)
    starts, lengths = rows.indptr[:-1][lengths > 0], lengths[lengths > 0]
    if scale == "weights":
        rows.data /= (np.add.reduceat(rows.data, starts) / lengths).repeat(lengths)
    else:
        rows.data /= np.minimum.reduceat(rows.data, starts).repeat(lengths)
    return rows
