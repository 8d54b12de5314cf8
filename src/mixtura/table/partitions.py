"""A table held in parts by Dask. Parts are read where they are needed."""

import glob
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, takewhile
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import polars as pl
lazy import dask
lazy import dask.array
lazy import pandas as pd
lazy from pyarrow import parquet

from mixtura.arrays import Ints
from mixtura.errors import InputError
from mixtura.table.assembly import assembled
from mixtura.table.containers import from_arrow, ordered_type
from mixtura.table.conventions import Options
from mixtura.table.files import as_table, checked_options, read_table
from mixtura.table.origin import Origin
from mixtura.table.table import Table

#: Cells in a part that is cut from a Parquet file.
_PART_CELLS = 2_000_000
_PREVIEW_ROWS = 25_000
#: Parts whose results may wait on the client at once.
_WINDOW = 16
#: An extra column in a part that is a file, which holds each row's line in that file.
_LINE = "\0line"
#: Another, which holds the rules of the columns that have value labels, as JSON.
_RULES = "\0rules"
#: The folder in which Hive keeps the rows that lack a value.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_partitioned(data: object) -> bool:
    frames = sys.modules.get("dask.dataframe")
    return isinstance(data, Partitions) or (
        frames is not None and isinstance(data, frames.DataFrame)
    )


def in_memory(data: Any) -> Any:
    """Rows that Dask holds as one Table; anything else as it is."""
    if not is_partitioned(data):
        return data
    return (parts := Partitions.of(data)).at(np.arange(parts.n_rows))


def sample_positions(n_rows: int, size: int, seed: int) -> Ints:
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


@dataclass(frozen=True)
class Reader:
    """Makes a Table from the cells of any rows, with the same names and rules each time."""

    source: str
    names: tuple[str, ...]
    options: Options
    rules: Mapping[str, Any] | None = None

    def table(self, cells: pl.DataFrame, positions: Ints) -> Table:
        """`positions` are the (n,) places of these rows in the whole table, which messages cite."""
        absent = pl.Series([None] * len(positions), dtype=pl.Float64)
        columns = [cells.get_column(name, default=absent) for name in self.names]
        lines = cells[_LINE].to_numpy() if _LINE in cells else None
        origin = Origin(self.source, numbers=positions + 1, lines=lines)
        return assembled(self.names, columns, origin, self.options).with_rules(self.rules)

    def joined(self, pieces: Sequence[tuple[pl.DataFrame, Ints]]) -> tuple[Table, Ints]:
        # A column with no value in some piece has no type there.
        typed = [
            cells.select(c for c in cells if c.count()).with_columns(pl.Series("\0", places))
            for cells, places in pieces
            if len(places)
        ]
        for name in self.names:
            kinds = dict.fromkeys(cells[name].dtype for cells in typed if name in cells)
            orders = [kind.categories for kind in kinds if isinstance(kind, pl.Enum)]
            if orders and len(kinds) > 1:
                shared = ordered_type(orders) if len(orders) == len(kinds) else pl.Categorical()
                levels = pl.selectors.by_name(name, require_all=False).cast(pl.String).cast(shared)
                typed = [cells.with_columns(levels) for cells in typed]
        positions = np.concatenate([places for _, places in pieces])
        cells = pl.concat(typed, how="diagonal_relaxed") if typed else pl.DataFrame()
        return self.table(cells, positions), positions


@dataclass(frozen=True)
class Partitions:
    #: Dask's delayed polars frames, none of them empty.
    parts: Sequence[Any]
    #: The position of each part's first row, and the row count.
    starts: Ints
    reader: Reader
    #: The rows in each of the caller's partitions, empty ones too.
    lengths: tuple[int, ...]
    #: The caller's frame, if its rows come in another order each time that it is computed.
    shuffled: Any = None

    @classmethod
    def of(cls, data: Any) -> Self:
        """From a Dask frame."""
        if isinstance(data, cls):
            return data
        shuffled = data if _shuffles(data) else None
        held = data if shuffled is None else data.persist()
        parts = [dask.delayed(_from_frame)(part) for part in held.to_delayed()]
        return replace(cls._measured(parts, "the table", Options()), shuffled=shuffled)

    @classmethod
    def read(cls, pattern: str, **options: Any) -> Self:
        """From the files that match a pattern, in order of name; `options` are `read_table`'s.

        A Parquet file is cut into parts. Any other file is one part.
        """
        if not (paths := matching_files(pattern)):
            raise InputError(f"No file matches {pattern}.", kind="no_such_file")
        parts = [
            dask.delayed(_with_keys)(dask.delayed(read)(), _hive_keys(path))
            for path in paths
            for read in _readers(path.resolve(), options)
        ]
        of_cells = checked_options(*map(options.get, ("decimal", "dates", "missing")))
        return cls._measured(parts, pattern, of_cells)

    @classmethod
    def _measured(cls, parts: Sequence[Any], source: str, options: Options) -> Self:
        shapes = dask.compute(*(dask.delayed(_shape)(part) for part in parts))
        kept = [(part, *shape) for part, shape in zip(parts, shapes, strict=True) if shape[0]]
        if not kept:
            raise InputError(f"{source} has no rows.", kind="empty_table")
        filled, lengths, names, labelled = zip(*kept, strict=True)
        if odd := next((other for other in names if set(other) != set(names[0])), None):
            name = min(set(odd) ^ set(names[0]))
            raise InputError(
                f'Only some parts of {source} have column "{name}". All need the same columns.',
                kind="no_such_column",
                column=name,
            )
        rules: dict[str, Any] = {}
        for name, rule in (*part_rules.items() for part_rules in labelled):
            first = rules.setdefault(name, rule)
            first["labels"] = rule["labels"] | first["labels"]
            first["missing"] = sorted({*first.get("missing", ()), *rule.get("missing", ())})
        reader = Reader(source, names[0], options, rules)
        return cls(filled, np.cumsum([0, *lengths]), reader, tuple(shape[0] for shape in shapes))

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def preview(self) -> Table:
        """Rows from all parts."""
        return self.at(sample_positions(self.n_rows, _PREVIEW_ROWS, 0))

    def reading(self, names: Sequence[str], rules: Mapping[str, Any]) -> Self:
        return replace(self, reader=replace(self.reader, names=tuple(names), rules=rules))

    def lazily(self, function: Callable[..., Any], *per_part: Sequence[Any]) -> list[Any]:
        """Delayed `function(table, positions, ...)` for every part, with its item of `per_part`."""
        apply = dask.delayed(
            partial(_apply, self.reader, function),
            name=getattr(function, "__name__", "part"),
            pure=False,
        )
        spans = zip(self.parts, self.starts[:-1].tolist(), *per_part, strict=True)
        return [apply(*arguments) for arguments in spans]

    def stream[Result](self, function: Callable[[Table, Ints], Result]) -> Iterator[Result]:
        """Each part's result in turn, with only a few held at a time."""
        results = self.lazily(function)
        for start in range(0, len(results), _WINDOW):
            yield from dask.compute(*results[start : start + _WINDOW])

    def array(self, function: Callable[[Table], Any]) -> Any:
        """A lazy Dask array of `function`, which gives an entry for each row of a table.

        After a shuffle a position means nothing, so the entries come with their rows' index.
        """
        like = function(self.preview.take(slice(1)))
        if self.shuffled is not None:
            indexed = partial(_indexed, function, like)
            return self.shuffled.map_partitions(indexed, meta=indexed(self.shuffled._meta))
        pieces = self.lazily(lambda table, _: function(table))
        blocks = [
            dask.array.from_delayed(piece, (n, *like.shape[1:]), like.dtype)
            for piece, n in zip(pieces, filter(None, self.lengths), strict=True)
        ]
        # The chunks must match the caller's partitions, and some of those may be empty.
        return dask.array.concatenate(blocks).rechunk({0: self.lengths}, method="tasks")

    def gather(self, pick: Callable[[Table, Ints], Ints]) -> tuple[Table, Ints]:
        """The rows that `pick(table, positions)` chooses in each part, and their positions."""
        pieces = self.lazily(lambda table, places: _placed(table, places, pick(table, places)))
        return self.reader.joined(dask.compute(*pieces))

    def at(self, positions: Ints) -> Table:
        """Rows by their sorted positions."""
        wanted = np.split(positions, np.searchsorted(positions, self.starts[1:-1]))
        pieces = compress(self.lazily(_placed, wanted), map(len, wanted))
        return self.reader.joined(dask.compute(*pieces))[0]


def _indexed(function: Callable[[Table], Any], like: Any, frame: Any) -> Any:
    values = function(as_table(frame)) if len(frame) else like[:0]
    return (pd.Series if like.ndim == 1 else pd.DataFrame)(values, index=frame.index)


def _shuffles(frame: Any) -> bool:
    steps = frame.optimize(fuse=False).expr.walk()
    return any("shuffle" in type(step).__name__.lower() for step in steps)


def matching_files(pattern: str) -> list[Path]:
    """The files, and those anywhere under the folders, with part.2 before part.10."""
    found = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
    files = {
        file
        for top in map(Path, found)
        for file in (top.rglob("*") if top.is_dir() else [top])
        if file.is_file()
        and not any(
            part.startswith(("_", ".")) and "=" not in part
            for part in (file.relative_to(top).parts or [file.name])
        )
    }
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def _hive_keys(path: Path) -> dict[str, str | None]:
    """The columns that a file's folders give, as in year=2024/part.0.parquet."""
    folders = takewhile(lambda name: "=" in name, reversed(path.parent.parts))
    pairs = [map(unquote, name.split("=", 1)) for name in folders]
    return {key: None if value == _HIVE_NULL else value for key, value in reversed(pairs)}


def _with_keys(cells: pl.DataFrame, keys: Mapping[str, str | None]) -> pl.DataFrame:
    new = {key: pl.lit(value, pl.String) for key, value in keys.items() if key not in cells}
    return cells.with_columns(**new) if len(cells) else cells


def _from_frame(frame: Any) -> pl.DataFrame:
    return as_table(frame).original() if len(frame) else pl.DataFrame()


def _readers(path: Path, options: Mapping[str, Any]) -> list[Callable[[], pl.DataFrame]]:
    with path.open("rb") as file:
        if file.read(4) != b"PAR1":
            return [partial(_from_file, path, options)]
    try:
        scan = pl.scan_parquet(path, glob=False)
        n_rows = scan.select(pl.len()).collect().item()
        step = _PART_CELLS // len(scan.collect_schema())
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{path.name} is not a whole Parquet file: {error}", kind="unreadable"
        ) from None
    return [partial(_from_parquet, path, start, step) for start in range(0, n_rows, step)]


def _from_file(path: Path, options: Mapping[str, Any]) -> pl.DataFrame:
    table = read_table(path, **options)
    # A workbook's numbers have a point whatever the decimal mark, which its text does not show.
    return (table.native() if options.get("decimal") else table.original()).with_columns(
        pl.Series(_LINE, table.lines), pl.lit(json.dumps(table.label_rules())).alias(_RULES)
    )


def _from_parquet(path: Path, start: int, length: int) -> pl.DataFrame:
    cells = pl.scan_parquet(path, glob=False).slice(start, length).collect()
    with parquet.ParquetFile(path) as file:
        # polars keeps the order of levels only in files that it wrote itself.
        if names := [f.name for f in file.schema_arrow if getattr(f.type, "ordered", False)]:
            sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
            first, last = np.cumsum(sizes).searchsorted([start, start + len(cells) - 1], "right")
            groups = file.read_row_groups(range(first, last + 1), names)
            columns = from_arrow(groups.slice(start - sum(sizes[:first]), length))
            cells = cells.with_columns(**dict(zip(names, columns, strict=True)))
    return as_table(cells).original()


def _shape(cells: pl.DataFrame) -> tuple[int, tuple[str, ...], dict[str, Any]]:
    """The number of rows, the names, and the rules of columns with value labels."""
    names = tuple(name for name in cells.columns if name not in (_LINE, _RULES))
    return len(cells), names, json.loads(cells[_RULES][0]) if _RULES in cells else {}


def _apply(
    reader: Reader, function: Callable[..., Any], cells: pl.DataFrame, start: int, *arguments: Any
) -> Any:
    positions = np.arange(start, start + len(cells))
    with np.errstate(all="ignore"):
        return function(reader.table(cells, positions), positions, *arguments)


def _placed(table: Table, positions: Ints, wanted: Ints) -> tuple[pl.DataFrame, Ints]:
    return table.take(wanted - positions[0]).original(), wanted
