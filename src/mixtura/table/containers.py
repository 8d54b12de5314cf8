"""The caller's frames and arrays: taking them apart, and handing them back.

pandas and pyarrow are slow to import, so they are used only once one of their objects is given.
"""

import datetime
import decimal
import json
import numbers
import sys
from collections.abc import Iterable, Mapping, Sequence, Set
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
lazy import pandas as pd
lazy import pyarrow as pa
lazy from pyarrow import compute

from mixtura.arrays import Bools, Ints, Rows
from mixtura.errors import InputError
from mixtura.table import limits
from mixtura.table.conventions import Raw
from mixtura.table.spelling import level_key, number_text

_COMPLEX = "Complex data not supported. Give the real and imaginary parts as two columns."
#: pandas' frequencies in polars' units of time.
_PERIODS = {"Y": "y", "Q": "q", "M": "mo", "W": "w", "D": "d", "h": "h", "min": "m", "s": "s"}
#: A column with some cells filled, and the (n,) mask of those cells.
type Change = tuple[pl.Series, Bools]
_KEPT_TYPES = (bool, datetime.date, datetime.datetime, datetime.time, datetime.timedelta)


def _is_from(library: str, data: object, class_name: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(data, getattr(module, class_name))


def opened(data: Any) -> tuple[Any, list[str] | None, list[Raw]]:
    """The container to hand back, its column names if it has any, and its columns."""
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    elif isinstance(data, Mapping):
        is_row = all(isinstance(v, str | bytes | Set) or not np.iterable(v) for v in data.values())
        data = _from_columns({name: [cell] for name, cell in data.items()} if is_row else data)
    elif isinstance(data, list | tuple) and data and all(isinstance(r, Mapping) for r in data):
        names = dict.fromkeys(*record for record in data)
        data = _from_columns({name: [record.get(name) for record in data] for name in names})
    elif _is_from("pyarrow", data, "RecordBatch"):
        data = pa.Table.from_batches([data])
    elif not (
        isinstance(data, pl.DataFrame)
        or _is_from("pandas", data, "DataFrame")
        or _is_from("pyarrow", data, "Table")
    ):
        data = _as_array(data)
    check_shape(data.shape, "The table")
    if isinstance(data, np.ndarray):
        return data, None, [_from_vector(data[:, j]) for j in range(data.shape[1])]
    if isinstance(data, pl.DataFrame):
        return data, data.columns, [from_polars(column) for column in data]
    if _is_from("pyarrow", data, "Table"):
        return data, data.column_names, list(from_arrow(data))
    return data, list(map(str, data.columns)), [_from_pandas(column) for _, column in data.items()]


def check_shape(shape: tuple[int, ...], source: str) -> None:
    """Refuse an empty or too wide table. scikit-learn's checks look for this wording."""
    if 0 in shape:
        lacking = "rows: 0 sample(s)" if shape[1] else "columns: 0 feature(s)"
        raise InputError(
            f"{source} has no {lacking} (shape={shape}) while a minimum of 1 is required."
        )
    limits.COLUMNS.check(shape[1], source)


def _from_columns(columns: Mapping[Any, Any]) -> pl.DataFrame:
    try:
        cells = {str(name): _from_vector(np.asanyarray(v, object)) for name, v in columns.items()}
        return pl.DataFrame(cells)
    except TypeError, pl.exceptions.ShapeError:
        raise InputError("Give each column as a list of cells, all of one length.") from None


def _as_array(data: Any) -> np.ndarray:
    if isinstance(data, list | tuple):
        # As objects, so that numbers beside text are not turned into text.
        array = np.array(data, dtype=object)
        if array.ndim == 2 and all(type(cell) in (int, float) for cell in array.flat):
            array = array.astype(np.float64)
    else:
        array = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
    if array.ndim == 0:
        raise InputError(f"Expected a file name, a frame or a 2D array, not {type(data).__name__}.")
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D array with rows of equal length, got a {array.ndim}D array instead. "
            "Reshape your data: array.reshape(-1, 1) makes one column, "
            "and array.reshape(1, -1) one row."
        )
    return array


def _from_vector(cells: np.ndarray) -> Raw:
    kind = cells.dtype.kind
    if kind == "c":
        raise InputError(_COMPLEX)
    if isinstance(cells, np.ma.MaskedArray):
        column = _from_vector(cells.data)
        hidden = np.flatnonzero(np.ma.getmaskarray(cells))
        return pl.Series(column).clone().scatter(hidden, None) if len(hidden) else column
    if kind in "iuf":
        usual = cells.dtype.isnative and (kind != "f" or cells.itemsize in (4, 8))
        return cells if usual else cells.astype(np.float64)
    if kind in "Mm":
        unit = "ns" if np.datetime_data(cells.dtype)[0] == "ns" else "us"
        return pl.Series(cells.astype(f"{kind}8[{unit}]"))
    return pl.Series(cells) if kind == "b" else from_objects(cells.tolist())


def from_objects(cells: list[Any]) -> pl.Series:
    """Python values as a column of their common type, or else as text."""
    if not set(map(type, cells)) <= {str, type(None)}:
        cells = [_plain(cell) for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    if types <= {int, float}:
        if all(abs(cell) < 2**63 for cell in cells if type(cell) is int):
            return pl.Series(cells, dtype=pl.Int64 if types == {int} else pl.Float64, strict=False)
    elif len(types) == 1 and issubclass(types.pop(), _KEPT_TYPES):
        return pl.Series(cells, strict=False)
    return pl.Series([_as_text(cell) for cell in cells], dtype=pl.String)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    elif isinstance(cell, decimal.Decimal):
        cell = float(cell)
    if isinstance(cell, complex):
        raise InputError(_COMPLEX)
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    return None if isinstance(cell, numbers.Real) and cell != cell else cell


def _as_text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        return number_text(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, set | frozenset):
        return "{" + ",".join(sorted(map(str, cell))) + "}"
    if isinstance(cell, list | tuple | np.ndarray):
        return ", ".join(_as_text(_plain(item)) or "?" for item in cell)
    return str(cell)


def from_arrow(table: Any) -> list[pl.Series]:
    """A pyarrow table's columns, by way of a plainer type for those that polars lacks."""

    def plain(j: int) -> Any:
        part, kind = table.select([j]), table.field(j).type
        if pa.types.is_timestamp(kind) and kind.tz:
            return part.column(0).cast(pa.timestamp(kind.unit, "UTC"))
        if pa.types.is_decimal256(kind):
            return part.column(0).cast(pa.string()).cast(pa.float64())
        # Only a field's metadata tells of pandas' own types, unless pandas has been imported.
        cells = pl.DataFrame(part).to_series()
        if not getattr(kind, "ordered", False) or cells.dtype == pl.Enum:
            return cells
        orders = (_dictionary_texts(chunk.dictionary) for chunk in part.column(0).chunks)
        return _level_texts(from_polars(cells)).cast(ordered_type(orders))

    return [from_polars(pl.Series(plain(j))) for j in range(table.num_columns)]


def _level_texts(cells: pl.Series) -> pl.Series:
    levels = cells.drop_nulls().unique()
    texts = pl.Series(map(_as_text, levels), dtype=pl.String)
    return cells.replace_strict(levels, texts, default=None, return_dtype=pl.String)


def _dictionary_texts(dictionary: Any) -> pl.Series:
    return _level_texts(from_arrow(pa.table({"": dictionary}))[0])


def ordered_type(orders: Iterable[pl.Series]) -> pl.DataType:
    """An Enum that agrees with the order of levels in every part, or else a Categorical."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for order in orders:
        levels = order.drop_nulls().unique(maintain_order=True).to_list()
        for level in levels[:1]:
            sorter.add(level)
        for lower, higher in pairwise(levels):
            sorter.add(higher, lower)
    try:
        return pl.Enum(list(sorter.static_order()))
    except CycleError:
        return pl.Categorical()


def _from_extension(column: pl.Series) -> pl.Series:
    """Read pandas' periods as the moments at which they start, and its intervals as levels."""
    kind: Any = column.dtype
    cells, about = column.ext.storage(), json.loads(kind.ext_metadata() or "{}")
    if kind.ext_name() == "pandas.period" and (unit := _PERIODS.get(about["freq"].split("-")[0])):
        spans = pl.lit(cells.cast(pl.String) + unit)
        return pl.select(pl.datetime(1970, 1, 1).dt.offset_by(spans)).to_series()
    if kind.ext_name() == "pandas.interval":
        return cells.struct.unnest().select(pl.format("{} to {}", "left", "right")).to_series()
    return from_polars(cells)


def from_polars(column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.BaseExtension):
        return _from_extension(column)
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return from_objects(column.to_list())
    return column.cast(pl.Float64) if column.dtype == pl.Null else column


def _from_pandas(column: Any) -> Raw:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _from_vector(column.to_numpy())
    if dtype.name == "category":
        names = pl.Series([_as_text(level) for level in dtype.categories], dtype=pl.String)
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return names.gather(codes).cast(
            pl.Enum(names.unique(maintain_order=True)) if dtype.ordered else pl.Categorical
        )
    if getattr(getattr(dtype, "pyarrow_dtype", None), "ordered", False):
        return from_arrow(pa.table({"": column}))[0]
    if dtype.name.startswith("period"):
        return _from_vector(column.dt.to_timestamp().to_numpy())
    if getattr(dtype, "tz", None):
        moments = _from_vector(column.dt.tz_convert(None).to_numpy())
        return pl.Series(moments).dt.replace_time_zone("UTC")
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        cells = column.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _from_vector(np.ma.array(cells, mask=column.isna().to_numpy()))
    return from_objects(column.to_numpy(dtype=object, na_value=None).tolist())


def indexed_like(container: Any, rows: Rows, frame: pl.DataFrame) -> Any:
    """The frame as pandas, with the index of these rows, if the container is pandas."""
    if not _is_from("pandas", container, "DataFrame"):
        return frame
    cells = {column.name: column.to_numpy() for column in frame}
    return pd.DataFrame(cells, index=container.index[rows])


def some_rows(matrix: Any, rows: Ints) -> Any:
    """Of a sparse matrix or frame, or of an array."""
    indexed = matrix.tocsr() if hasattr(matrix, "tocsr") else getattr(matrix, "iloc", matrix)
    return indexed[rows]


def rebuilt(
    container: Any, rows: Rows, positions: Sequence[int], changes: Mapping[int, Change]
) -> Any:
    """Some rows and columns of a container. `changes` are keyed by the place in `positions`."""
    if isinstance(container, np.ndarray):
        return _rebuilt_array(container[rows][:, positions], changes)
    if isinstance(container, pl.DataFrame):
        frame = container[rows, positions]
        return frame.with_columns(new.alias(frame.columns[j]) for j, (new, _) in changes.items())
    if _is_from("pyarrow", container, "Table"):
        table = container.select(positions).take(np.arange(len(container))[rows])
        for j, change in changes.items():
            field, cells = table.field(j), _rebuilt_arrow(table.column(j), *change)
            table = table.set_column(j, field if cells.type == field.type else field.name, cells)
        return table
    frame = container.iloc[rows, positions].copy()
    for j, change in changes.items():
        frame.isetitem(j, _rebuilt_pandas(frame.iloc[:, j], *change))
    return frame


def _rebuilt_arrow(old: Any, new: pl.Series, filled: Bools) -> Any:
    if pa.types.is_dictionary(old.type):
        # The old dictionary is kept, with its order and its unused levels.
        dictionary = old.combine_chunks().dictionary
        texts = _dictionary_texts(dictionary)
        if isinstance(new.dtype, pl.Enum):
            order = texts.cast(new.dtype, strict=False).arg_sort().to_numpy()
            dictionary, texts = dictionary.take(order), texts.gather(order)
        codes = compute.index_in(_level_texts(new).to_arrow(), texts.to_arrow(), skip_nulls=True)
        if codes.null_count == new.null_count():
            codes = codes.cast(old.type.index_type)
            return pa.DictionaryArray.from_arrays(codes, dictionary, ordered=old.type.ordered)
    retyped = new.dtype != from_arrow(pa.table({"": old[:0]}))[0].dtype
    if retyped or isinstance(old.type, pa.BaseExtensionType):
        return new.to_arrow()
    cells = new.to_arrow().cast(old.type)
    return compute.if_else(filled, cells, old) if pa.types.is_decimal(old.type) else cells


def _rebuilt_array(array: np.ndarray, changes: Mapping[int, Change]) -> np.ndarray:
    kind = array.dtype.kind
    dtypes = [new.dtype for new, _ in changes.values()]
    if any(kind in "US" or (kind in "iuf" and not dtype.is_numeric()) for dtype in dtypes):
        array = array.astype(object)
    elif kind in "iu" and any(dtype.is_float() for dtype in dtypes):
        array = array.astype(np.float64)
    for j, (new, filled) in changes.items():
        if array.dtype == object:
            array[filled, j] = new.filter(filled).to_list()
        elif isinstance(array, np.ma.MaskedArray):
            cells = new.fill_null(strategy="zero").to_numpy()
            array[:, j] = np.ma.array(cells, mask=new.is_null().to_numpy())
        else:
            array[:, j] = new.to_numpy()
    return array.astype(kind) if kind in "US" else array


def _rebuilt_pandas(old: Any, new: pl.Series, filled: Bools) -> Any:
    """Only the filled cells are written, so that the others stay the very same."""
    kind, cells = old.dtype.kind, new.filter(filled)
    values: Any = cells.to_list()
    if old.dtype.name == "category":
        exact = {_as_text(level) or "": level for level in old.dtype.categories}
        by_key = {level_key(text): level for text, level in exact.items()}
        texts = cells.cast(pl.String)
        values = [cell and exact.get(cell, by_key.get(level_key(cell), cell)) for cell in texts]
        old = old.cat.add_categories(sorted(set(values) - set(exact.values()) - {None}))
    elif isinstance(old.dtype, pd.PeriodDtype):
        values = pd.DatetimeIndex(values).to_period(old.dtype.freq)
    elif isinstance(old.dtype, pd.IntervalDtype):
        values = list(map({str(interval): interval for interval in old}.get, values))
    elif kind in "iu" and new.dtype.is_float():
        old = old.astype("Float64" if old.hasnans else np.float64)
    elif (kind in "iuf" and not new.dtype.is_numeric()) or (
        kind == "b" and new.dtype != pl.Boolean
    ):
        old = old.astype(object)
    elif kind == "m":
        values = cells.to_numpy()
    column = old.copy()
    column.iloc[np.flatnonzero(filled)] = pd.Series(values, dtype=column.dtype).array
    return column
