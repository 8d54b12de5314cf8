"""Values given beside a table, one for each row, where both have a pandas index."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mixtura.errors import InputError
from mixtura.table import Table


def index_of(data: Any) -> Any:
    """The pandas index of a series, a frame or a table read from one; else None."""
    if isinstance(data, Table):
        data = data.beside(pl.DataFrame())
    # Dask's frames have an index too, but not in memory.
    return data.index if hasattr(data, "iat") else None


def by_index(name: str, values: Any, index: Any) -> Any:
    """Put `values` in the order of `index`, matching their pandas index to it.

    They stay in their order if either side has no index, or if the labels differ and one index is
    merely 0, 1, 2, ...
    """
    if isinstance(values, Mapping):
        return {key: by_index(name, column, index) for key, column in values.items()}
    given = index_of(values)
    if given is None or index is None or given.equals(index):
        return values
    if len(given) != len(index) and _counts_rows(index):
        # Rows that were numbered afresh cannot be found in a longer table.
        raise InputError(f"The {len(index):,} rows need as many in {name}, not {len(given):,}.")
    if given.is_unique and (places := given.get_indexer(index)).min() >= 0:
        return values.iloc[places]
    if len(given) == len(index) and (_counts_rows(given) or _counts_rows(index)):
        return values
    absent = index[~index.isin(given)].tolist()
    fault = f"lacks {absent[0]!r}" if absent else "repeats labels"
    raise InputError(
        f"The index of {name} {fault}, so it cannot be matched to the rows. Give it the rows' "
        "index; or, if it is in their order, call .reset_index(drop=True) on it."
    )


def beside_fit(name: str, values: Any, X: Any) -> Any:
    """Like `by_index`, but refuse where a user of scikit-learn could as well mean the position."""
    given, index = index_of(values), index_of(X)
    if _reordered(given, index) and (_counts_rows(given) or _counts_rows(index)):
        raise InputError(
            f"The index of {name} is that of X in another order, and one of the two merely counts "
            f"its rows. Pass {name}.loc[X.index] to go by the index, or {name}.to_numpy() to go by "
            "position."
        )
    return by_index(name, values, index)


def warn_if_reordered(X: Any, **beside: Any) -> None:
    """Warn of a `y` or `sample_weight` whose index is shuffled: these always go by position."""
    for name, values in beside.items():
        if _reordered(index_of(values), index_of(X)):
            warnings.warn(
                f"The index of {name} is that of X in another order. As in scikit-learn, it goes "
                f"by position; pass {name}.loc[X.index] to go by the index.",
                stacklevel=4,
            )


def _reordered(given: Any, index: Any) -> bool:
    if given is None or index is None or len(given) != len(index) or given.equals(index):
        return False
    return bool(given.is_unique and index.isin(given).all())


def _counts_rows(index: Any) -> bool:
    return np.array_equal(index, np.arange(len(index)))
