"""From a column's cells to numbered levels."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mixtura.arrays import Bools, Ints
from mixtura.table.cells import MISSING, Categories
from mixtura.table.spelling import level_key, number_text

# A colon after a quote is JSON, which is ordinary text.
SET = r"""^\{(?:[^{}"']|["'][^{}:])*["']?\}$"""
# AA, Aa and aa.
_GENOTYPE = re.compile(r"([a-z])/?\1")
# In "black & WHITE" the capitals are deliberate: they say that white prevails.
_STRESSED = re.compile(r"[a-z]+\W+(?:[a-z]+\W+)*[A-Z]{3,}(?:\W+[a-z]+)*")
#: The columns of a wide table mostly share so few levels, which are then put in order once.
_FEW = 12


def distinct(cells: pl.Series) -> tuple[Ints, list[str]]:
    """Number the distinct texts in order of appearance; null is `MISSING`."""
    texts = cells.drop_nulls().unique(maintain_order=True)
    if len(texts) == len(cells):
        return np.arange(len(cells), dtype=np.int32), texts.to_list()
    codes = cells.cast(pl.Enum(texts)).to_physical().cast(pl.Int32).fill_null(MISSING)
    return codes.to_numpy(), texts.to_list()


def recoded(codes: Ints, new_codes: Sequence[int] | Ints) -> Ints:
    # MISSING is −1, so it picks the entry added at the end.
    return np.append(new_codes, MISSING).astype(np.int32)[codes]


def of_numbers(values: NDArray[Any], present: Bools) -> Categories:
    """Each distinct number as a level, given those of the cells that are `present`."""
    distinct, inverse = np.unique(values, return_inverse=True)
    codes = np.full(len(present), MISSING, dtype=np.int32)
    codes[present] = inverse
    if distinct.dtype != np.float64 and distinct.dtype.kind not in "iu":
        distinct = distinct.astype(str).astype(np.float64)
    return Categories(codes, tuple(map(number_text, distinct.tolist())))


def verbatim(codes: Ints, texts: Sequence[str]) -> Categories:
    """Each distinct text as a level of its own."""
    order = _natural_order(pl.Series(texts, dtype=pl.String))
    return Categories(recoded(codes, np.argsort(order)), tuple(texts[i] for i in order.tolist()))


def folded(codes: Ints, texts: Sequence[str], exact: bool = False) -> Categories:
    """Texts as levels, or as sets such as {a,b}. Variant spellings are merged unless `exact`."""
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    is_set = pl.Series(texts, dtype=pl.String).str.contains(SET).to_numpy()
    plain = [texts[i] for i in np.flatnonzero(~is_set).tolist()]
    known = set(map(level_key, plain)) if is_set.any() else set()
    members = {i: _members(texts[i], known) for i in np.flatnonzero(is_set).tolist()}
    in_sets = [*cell for cell in members.values()]
    weights = np.append(counts[~is_set], np.zeros(len(in_sets), dtype=counts.dtype))
    level_of, levels = _merge_spellings(plain + in_sets, weights, exact)

    new_codes = np.full(len(texts), MISSING)
    new_codes[~is_set] = level_of[: len(plain)]
    member_level = dict(zip(in_sets, level_of[len(plain) :].tolist(), strict=True))
    chosen = {i: tuple(sorted({member_level[m] for m in cell})) for i, cell in members.items()}
    sets = sorted({cell for cell in chosen.values() if len(cell) > 1})
    set_codes = {cell: code for code, cell in enumerate(sets, len(levels))}
    for i, cell in chosen.items():
        if cell:
            new_codes[i] = set_codes.get(cell, cell[0])
    return Categories(recoded(codes, new_codes), levels, tuple(sets))


def _members(cell: str, known: Collection[str]) -> list[str]:
    inside = cell[1:-1].strip()
    parts = re.split("[,;|]", inside)
    words = inside.split()
    spaced = all(word.isdecimal() or level_key(word) in known for word in words)
    if len(parts) == 1 and spaced and level_key(inside) not in known:
        parts = words
    return [member for part in parts if (member := part.strip().strip("\"'"))]


def _merge_spellings(
    spellings: list[str], counts: Ints, exact: bool
) -> tuple[Ints, tuple[str, ...]]:
    """Each spelling's level, and the levels under their commonest spellings."""
    keys = spellings if exact else _keys(spellings)
    if len(set(keys)) == len(keys) <= _FEW:
        return _remembered(tuple(spellings), tuple(keys), (0,) * len(keys))
    return _merged(spellings, keys, counts)


def _merged(
    spellings: Sequence[str], their_keys: Sequence[str], counts: Sequence[int] | Ints
) -> tuple[Ints, tuple[str, ...]]:
    texts, keys = pl.Series(spellings, dtype=pl.String), pl.Series(their_keys, dtype=pl.String)
    # A number is spelled as its key, so that 1.0 and 1 are "1" whichever is commoner.
    texts = keys.zip_with(texts.str.contains(r"^[+-]?\d+\.\d*$"), texts)
    order = _natural_order(keys, pl.Series(-np.asarray(counts)), texts)
    runs = keys[order].rle_id().to_numpy().astype(np.int64)
    level_of = np.empty_like(runs)
    level_of[order] = runs
    commonest = order[np.diff(runs, prepend=-1) > 0]
    return level_of, tuple(texts[commonest].to_list())


_remembered = lru_cache(maxsize=256)(_merged)


def _keys(spellings: list[str]) -> list[str]:
    """Keys that are equal for the spellings of one level. Case counts only if clearly meant."""
    keys = list(map(level_key, spellings))
    if len(set(keys)) == len(keys):
        return keys
    trimmed = [" ".join(spelling.split()) for spelling in spellings]
    if len(set(keys)) == 1 and _GENOTYPE.fullmatch(keys[0]):
        return trimmed
    marked = [t if _STRESSED.fullmatch(t) else key for t, key in zip(trimmed, keys, strict=True)]
    # Any other variation in case shows that the column was typed without care for it.
    return marked if len(set(marked)) == len(set(trimmed)) else keys


def _natural_order(texts: pl.Series, *tie_breakers: pl.Series) -> Ints:
    """Numbers by value, then the other texts with "item 2" before "item 10"."""
    # Runs of digits are padded to twelve, by adding eleven zeros and dropping those to spare.
    padded = texts.str.to_lowercase().str.replace_all(r"[0-9]+", "0" * 11 + "${0}")
    padded = padded.str.replace_all(r"0*([0-9]{12})", "${1}")
    keys = [texts.cast(pl.Float64, strict=False), padded, texts, *tie_breakers]
    frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
    return frame.select(pl.arg_sort_by(frame.columns, nulls_last=True)).to_series().to_numpy()
