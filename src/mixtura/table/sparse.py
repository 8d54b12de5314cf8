"""A wide sparse matrix as one column, whose cell is a row's counts of all the terms.

A term is a word, a gene or a product. No work and no memory then goes to a column of zeros.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
lazy from sklearn.utils.extmath import randomized_svd

from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError
from mixtura.table import limits
from mixtura.table.cells import Categories
from mixtura.table.term_scales import Scale, as_counts, scale_of

#: The column's name, and its kind.
COUNTS = "counts"
#: With fewer columns, or a greater share of cells filled, zeros cost too little to avoid.
_FEWEST_TERMS, _DENSEST = 60, 1 / 3
#: The rows that the axes are learnt from, and the number of axes.
_ROWS, _AXES = 25_000, 50
#: The axes are made of up to so many of the commonest terms. Those in fewer rows link no group.
_COMMONEST, _FEWEST_ROWS = 10_000, 3
#: Terms in a cell's text.
_SPELLED = 8


def unwrapped(data: Any) -> tuple[Any, list[str] | None]:
    """A pandas frame of sparse columns as a SciPy matrix and its names; anything else as it is."""
    kinds = data.dtypes if hasattr(data, "iloc") and data.ndim == 2 else ()
    if len(kinds) and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        return data.sparse.to_coo(), list(map(str, data.columns))
    return data, None


def stays_sparse(matrix: Any) -> bool:
    """Whether it is a sparse matrix that is wide and mostly zeros, and could hold counts."""
    if not (sparse.issparse(matrix) and matrix.ndim == 2 and matrix.shape[1] >= _FEWEST_TERMS):
        return False
    roomy = 0 < matrix.nnz <= _DENSEST * matrix.shape[0] * matrix.shape[1]
    return roomy and _are_counts(sparse.csr_array(matrix).data)


def _are_counts(values: Floats) -> bool:
    real = values.dtype.kind in "buif"
    return real and bool(values.min(initial=0) >= 0 and values.max(initial=0) < 1e15)


def dense(matrix: Any, source: str) -> Any:
    """A sparse matrix with its zeros; anything else as it is."""
    if not sparse.issparse(matrix):
        return matrix
    limits.MATRIX_CELLS.check(int(np.prod(np.maximum(matrix.shape, 1), dtype=float)), source)
    return matrix.toarray()


class TermMatrix(Sequence[str]):
    """As a sequence it holds the distinct rows, each written as its commonest terms. Their order
    owes nothing to the matrix's."""

    def __init__(self, matrix: Any, names: Sequence[str] | None, source: str) -> None:
        if getattr(matrix, "ndim", 0) != 2 or not matrix.shape[0]:
            raise InputError(f"The model is of sparse counts, and {source} is no matrix of them.")
        limits.TERMS.check(matrix.shape[1], source)
        self.matrix, self.names = sparse.csr_array(matrix), names
        if not self.matrix.has_canonical_format:
            self.matrix = self.matrix.copy()
            self.matrix.sum_duplicates()
        if not _are_counts(self.matrix.data):
            raise InputError(f"{source} must hold counts: no cell may be negative or missing.")
        keys = np.random.default_rng(0).random((self.matrix.shape[1], 2))
        keys[:, 1] = 1
        # In pieces, since a product makes a copy in its own type.
        starts = range(0, self.matrix.shape[0], _ROWS // 4)
        sums = np.vstack([self.matrix[start : start + _ROWS // 4] @ keys for start in starts])
        self.totals = sums[:, 1]
        _, self._firsts, self.codes = np.unique(np.modf(1e3 * sums[:, 0])[0], True, True)

    def __len__(self) -> int:
        return len(self._firsts)

    def __getitem__(self, code: Any) -> Any:
        if isinstance(code, slice):
            return [self[one] for one in range(len(self))[code]]
        span = slice(*self.matrix.indptr[self._firsts[code] :][:2])
        terms, counts = self.matrix.indices[span], self.matrix.data[span] * 1.0
        commonest = np.argsort(-counts, kind="stable")[:_SPELLED]
        return " ".join(f"{self.name(terms[j])}:{counts[j]:g}" for j in commonest.tolist())

    def name(self, term: int) -> str:
        return self.names[term] if self.names else f"x{term}"

    def rows(self, codes: Ints) -> sparse.csr_array:
        return self.matrix[self._firsts[codes]]

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.rows(np.arange(min(len(self), 1000))))

    def points(self, codes: Ints) -> Floats:
        """The rows in the leading axes of their tf-idf weights (Deerwester et al., 1990)."""
        rarities, axes = self._axes
        starts = range(0, max(len(codes), 1), _ROWS // 4)
        pieces = (self._tf_idf(codes[start : start + _ROWS // 4], rarities) for start in starts)
        return np.vstack([piece @ axes for piece in pieces], dtype=float)

    def _tf_idf(self, codes: Ints, rarities: tuple[Ints, Floats]) -> sparse.csr_array:
        terms, weights = rarities
        rows = as_counts(self.rows(codes), self.scale)[:, terms]
        rows.data = np.log1p(rows.data, dtype=np.float32) * weights[rows.indices]
        lengths = np.sqrt(rows.power(2).sum(axis=1)) + np.float32(1e-30)
        rows.data /= lengths.repeat(np.diff(rows.indptr))
        return rows

    @cached_property
    def _axes(self) -> tuple[tuple[Ints, Floats], Floats]:
        """The commonest terms, with their inverse document frequencies; and the axes."""
        codes = np.arange(min(len(self), _ROWS))
        frequencies = np.bincount(self.rows(codes).indices, minlength=self.matrix.shape[1])
        count = np.clip(np.count_nonzero(frequencies >= _FEWEST_ROWS), _AXES, _COMMONEST)
        terms = np.sort(np.argsort(-frequencies, kind="stable")[:count])
        rarities = terms, np.log1p(len(codes) / frequencies[terms].clip(1)).astype(np.float32)
        rows = self._tf_idf(codes, rarities)
        found = randomized_svd(rows, min(_AXES, *rows.shape), n_iter=4, random_state=0)
        return rarities, np.ascontiguousarray(found[2].T)


@dataclass(frozen=True)
class TermCounts(Categories):
    """Cells whose levels are the distinct rows of a matrix."""

    levels: TermMatrix  # type: ignore[assignment]

    def presence(self, rows: Ints) -> sparse.csr_array:
        """Which terms these rows have, each row scaled to a length of 1. Terms beyond those that a
        model takes share their columns with others."""
        found = self.levels.rows(self.codes[rows])
        lengths, width = np.diff(found.indptr), min(found.shape[1], limits.MOST_TERMS)
        cells = (1 / np.sqrt(lengths.clip(1), dtype=np.float32)).repeat(lengths)
        return sparse.csr_array((cells, found.indices % width, found.indptr), (len(rows), width))
