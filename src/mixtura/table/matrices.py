"""Files that hold a matrix of numbers: NumPy's, Matrix Market, and a cytometer's FCS."""

import io
import struct
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl
lazy import flowio
lazy from scipy.io import mminfo, mmread

from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import containers, limits, sparse
from mixtura.table.assembly import assembled, of_terms
from mixtura.table.conventions import Options, Rule
from mixtura.table.origin import Origin
from mixtura.table.table import Table

#: The usual cofactors of asinh(x / cofactor), for flow and for mass cytometry (Bendall et al.,
#: 2011). They are fixed, so that every file is read on one scale.
_FLOW, _MASS = 150, 5
#: No logarithmic scale in use reaches this, and the brightest raw intensities always do.
_RAW = 30
#: A sparse file with more rows or columns than this to a byte is held to the dense limit.
_MOST_EMPTY = 100

Rules = Mapping[str, Rule] | None
type _Content = tuple[Any, list[str] | None, list[Finding]]


def _numpy(data: bytes, source: str) -> _Content:
    return np.load(io.BytesIO(data), allow_pickle=False), None, []


def _matrix_market(data: bytes, source: str) -> _Content:
    n_rows, n_columns, n_entries = mminfo(io.BytesIO(data))[:3]
    # Room is made for what the header claims, before any entry is read.
    if max(n_entries, n_rows / _MOST_EMPTY, n_columns / _MOST_EMPTY) > len(data):
        limits.MATRIX_CELLS.check(max(n_rows, 1) * max(n_columns, 1), source)
    return mmread(io.BytesIO(data), spmatrix=False), None, []


def _cytometry(data: bytes, source: str) -> _Content:
    try:
        file = flowio.FlowData(io.BytesIO(data))
    except flowio.exceptions.FlowIOException as error:
        raise ValueError(error) from None
    events, dyes, steps = file.as_array(), file.fluoro_indices, []
    labels = zip(file.pns_labels, file.pnn_labels, strict=True)
    names = [marker.strip() or channel for marker, channel in labels]
    if np.abs(events[:, dyes]).max(initial=0) < _RAW:
        return events, names, []
    if spillover := file.text.get("spillover") or file.text.get("spill"):
        _compensate(events, spillover, file.pnn_labels)
        steps.append("compensated by the file's spillover matrix")
    cofactor = _FLOW if file.scatter_indices else _MASS
    events[:, dyes] = np.arcsinh(events[:, dyes] / cofactor)
    steps.append(f"put on the scale asinh(x / {cofactor})")
    text = f"The markers of {source} are {', and '.join(steps)}."
    return events, names, [Finding.of("cytometry", text)]


def _compensate(events: Floats, spillover: str, channels: list[str]) -> None:
    """The keyword lists a count, so many channels, and then their matrix row by row."""
    count, *fields = (field.strip() for field in spillover.split(","))
    named, matrix = fields[: int(count)], np.array(fields[int(count) :], dtype=float)
    places = [channels.index(name) if name in channels else int(name) - 1 for name in named]
    events[:, places] = events[:, places] @ np.linalg.inv(matrix.reshape(len(places), len(places)))


_FORMATS: dict[bytes, tuple[str, Callable[[bytes, str], _Content]]] = {
    b"\x93NUMPY": ("NumPy", _numpy),
    b"%%MatrixMarket": ("Matrix Market", _matrix_market),
    **{
        f"FCS{version}    ".encode(): ("FCS", _cytometry)
        for version in ("2.0", "3.0", "3.1", "3.2")
    },
}
SIGNATURES = tuple(_FORMATS)


def read(
    data: bytes,
    source: str,
    options: Options,
    transpose: bool,
    rules: Rules,
    listed: Callable[[list[str]], tuple[list[str], str]],
) -> Table:
    """`listed` reads names from a file beside the matrix that has one of some stems, and says from
    which."""
    kind, reader = next(entry for start, entry in _FORMATS.items() if data.startswith(start))
    try:
        with warnings.catch_warnings(action="ignore"):
            matrix, names, notices = reader(data, source)
    except InputError:
        raise
    except (ArithmeticError, EOFError, LookupError, MemoryError, ValueError, struct.error) as error:
        text = f"{source} is not a {kind} file of numbers that can be read ({error})."
        raise InputError(f"{text} Copy or save it again.", kind="unreadable") from None
    if transpose:
        matrix, names = matrix.T, None
    (symbols, listing), (cells, _) = (
        listed(stems if reader is _matrix_market else [])
        for stems in (["features", "genes"], ["barcodes"])
    )
    if symbols and len(symbols) == matrix.shape[1]:
        names = symbols
        notices.append(Finding.of("gene_names", f"Took the columns' names from {listing}."))
    elif symbols and len(symbols) == matrix.shape[0] and not transpose:
        text = f"The rows are the genes of {listing}. To cluster the cells, add "
        notices.append(Finding.of("looks_turned", text, Option("transpose", True), "."))
    barcodes = pl.Series(cells) if cells and len(cells) == matrix.shape[0] else None
    origin = Origin(source, named=names is not None, notices=tuple(notices), barcodes=barcodes)
    if terms := as_terms(matrix, names, source, rules):
        return of_terms(terms, origin)
    return assembled(names, containers.opened(sparse.dense(matrix, source))[2], origin, options)


def as_terms(
    matrix: Any, names: list[str] | None, source: str, rules: Rules
) -> sparse.TermMatrix | None:
    """The matrix as counts of terms: if a model's `rules` say so, or without any if it suits."""
    if rules:
        wanted = rules.get(sparse.COUNTS, {}).get("kind") == sparse.COUNTS
    else:
        wanted = sparse.stays_sparse(matrix)
    return sparse.TermMatrix(matrix, names, source) if wanted else None
