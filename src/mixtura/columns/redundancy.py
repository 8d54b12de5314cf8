"""Columns that other columns determine. They add no information, and they count it twice."""

from collections.abc import Collection, Sequence

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.numeric import recording_step
from mixtura.findings import Finding
from mixtura.table import Table

_ROWS = 4000
#: Spare rows, beyond one a column, without which an exact fit proves nothing.
_SPARE_ROWS = 10
#: Rounding may leave this share of a column's spread unexplained, and no more.
_ROUNDING = 0.03
_FEWEST_ROWS_FOR_RECODING = 50


def redundant_columns(
    table: Table, names: Sequence[str], keep: Collection[str]
) -> dict[str, Finding]:
    """The columns among `names` to leave out, with reasons; never one in `keep`."""
    if all(name in keep for name in names):
        return {}
    table = table.take(slice(None, None, -(-table.n_rows // _ROWS)))
    numeric = [n for n in names if n not in keep and table.kind(n) in ("number", "date")]
    found = _linear_combinations(table, numeric)
    return found | _recodings(table, [n for n in names if n not in found and n not in keep])


def _linear_combinations(table: Table, names: list[str]) -> dict[str, Finding]:
    columns = {name: table.numbers(name).values for name in names}
    # Give up the columns with most holes until enough rows are complete.
    by_holes = sorted(names, key=lambda name: np.isnan(columns[name]).sum())
    complete, usable = np.ones(table.n_rows, dtype=bool), list[str]()
    for name in by_holes:
        still = complete & (np.abs(columns[name]) < 1e100)
        if still.sum() > len(usable) + _SPARE_ROWS:
            complete = still
            usable.append(name)
    if len(usable) < 2:
        return {}
    names = [name for name in names if name in usable and np.ptp(columns[name][complete]) > 0]
    found: dict[str, Finding] = {}
    values = np.array([columns[name][complete] for name in names]).T
    while len(names) > 1 and (relation := _first_relation(values)) is not None:
        members = np.flatnonzero(relation)
        victim = members[_derived(relation[members])]
        others, name = tuple(names[m] for m in members if m != victim), names.pop(victim)
        listing = " and ".join(f'"{other}"' for other in others)
        text = f"an exact linear combination of {listing}"
        text = f"a copy of {listing}, up to scale" if len(others) == 1 else text
        found[name] = Finding.of("combination", f"redundant: {text}", column=name, others=others)
        values = np.delete(values, victim, axis=1)
    return found


def _first_relation(values: Floats) -> Floats | None:
    """Coefficients, on standardised columns, of a sum that is constant up to rounding."""
    centred = values - values.mean(axis=0)
    # Scaled before it is squared, which tiny or huge units would not survive.
    widths = np.abs(centred).max(axis=0)
    scales = widths * np.linalg.norm(centred / widths, axis=0)
    standard = centred / scales
    triangle = np.asarray(np.linalg.qr(standard, mode="r"))
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < _ROUNDING):
        slopes = np.linalg.lstsq(triangle[:j, :j], triangle[:j, j])[0]
        members = np.flatnonzero(
            np.abs(slopes) > max(5 * abs(triangle[j, j]) / np.sqrt(len(values) - j), 1e-9)
        )
        if len(members) > len(values) / 4:
            continue
        relation = np.zeros(values.shape[1])
        relation[members], relation[j] = (
            np.linalg.lstsq(standard[:, members], standard[:, j])[0],
            -1,
        )
        errors = [
            recording_step(values[:, m]) / 2 + 1e-14 * np.abs(values[:, m]).max()
            for m in (*members, j)
        ]
        allowed = 1.2 * np.abs(relation / scales)[[*members, j]] @ errors
        # Columns of a few values each are so coarse that their rounding would excuse anything.
        residuals = standard @ relation
        if np.abs(residuals).max() <= allowed and np.linalg.norm(residuals) < _ROUNDING:
            return relation
    return None


def _derived(coefficients: Floats) -> int:
    """Which member of a relation to drop, in any order of columns: the total, if there is one."""
    if len(coefficients) == 2:
        return 1
    for side in (coefficients > 0, coefficients < 0):
        if side.sum() == 1:
            return int(side.argmax())
    return int(np.abs(coefficients).argmax())


def _recodings(table: Table, names: list[str]) -> dict[str, Finding]:
    """Columns that split the rows just as an earlier one does, such as a code beside its label.

    In a small or narrow table that may be the groups themselves, so nothing is dropped there.
    """
    if table.n_rows < _FEWEST_ROWS_FOR_RECODING:
        return {}
    first: dict[bytes, str] = {}
    found = {}
    for name in sorted(names, key=lambda name: table.kind(name) == "number"):
        numeric = table.kind(name) in ("number", "date")
        cells = table.numbers(name).values if numeric else table.categories(name).codes
        _, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
        if len(firsts) <= table.n_rows / 5:
            twin = first.setdefault(firsts[codes].tobytes(), name)
            if twin != name:
                text = f'redundant: the levels of "{twin}" under other names'
                found[name] = Finding.of("recoding", text, column=name, others=(twin,))
    return found if len(names) - len(found) > 2 else {}
