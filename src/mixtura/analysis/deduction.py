"""What other cells settle, whatever the model says: dependencies, and questions not asked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mixtura.analysis.filling import Fill, filled_table, gathered
from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns.dependencies import Deduction, Dependency, Guesses, Hint
from mixtura.columns.plain_cells import as_values, plain_cells
from mixtura.engine.prediction import Reading
from mixtura.families.base import Column
from mixtura.families.numeric import NumericColumn
from mixtura.table import Categories, Cells, Numbers, Table, level_key


def _usable(dependencies: Sequence[Dependency], table: Table) -> Iterator[Dependency]:
    return (dependency for dependency in dependencies if set(dependency.names) <= set(table.names))


def deduce(dependencies: Sequence[Dependency], table: Table) -> dict[str, Fill]:
    found = (*usable.deduce(table) for usable in _usable(dependencies, table))
    fills = gathered([(deduction.name, _as_fill(deduction)) for deduction in found])
    # Two dependencies may give the same cell.
    return {name: f.take(np.unique(f.rows, return_index=True)[1]) for name, f in fills.items()}


def reconciled(
    dependencies: Sequence[Dependency],
    source: Table,
    fills: Mapping[str, Fill],
    exact: Mapping[str, Fill],
    allowed: Callable[[str, Ints, Floats], Floats],
) -> dict[str, Fill]:
    """The fills, changed as far as they break a dependency. The `exact` ones stay."""
    fills = dict(fills)

    def guessed(name: str) -> Bools:
        mask = np.zeros(source.n_rows, dtype=bool)
        for found, is_guess in ((fills, True), (exact, False)):
            mask[found[name].rows if name in found else []] = is_guess
        return mask

    def free(name: str) -> Bools:
        return guessed(name) & (name in fills and fills[name].numeric)

    for dependency in _usable(dependencies, source):
        if any(guessed(name).any() for name in dependency.names):
            table = filled_table(source, {n: fills[n] for n in dependency.names if n in fills})
            guesses = Guesses(table, guessed, free, allowed)
            for name, rows, values, _ in dependency.reconcile(guesses):
                if len(rows):
                    fills[name] = fills[name].overwritten(rows, values)
    return fills


def _as_fill(deduction: Deduction) -> Fill:
    fill = Fill.bare(deduction.rows, deduction.values).certain()
    limits = deduction.limits
    return fill if limits is None else replace(fill, lower=limits[0], upper=limits[1])


def narrowed(reading: Reading, dependencies: Sequence[Dependency]) -> Reading:
    """With missing cells as intervals or sets, where a band or a coarser form is known."""
    table, hints = reading.table, dict[str, list[Hint]]()
    for hint in (*usable.hints(table) for usable in _usable(dependencies, table)):
        hints.setdefault(hint.name, []).append(hint)
    for name in table.names:
        gate, *closed = table.amendments(name).get("gate", [None])
        if gate in table.names:
            asked = plain_cells(table, gate).missing & ~plain_cells(table, name).missing
            levels = [level for level in table.categories(gate).levels if level not in closed]
            hints.setdefault(gate, []).append(Hint(gate, np.flatnonzero(asked), levels))

    def within(column: Column, cells: Cells) -> Cells:
        for hint in hints.get(column.name, ()):
            cells = _within(column, cells, hint._replace(rows=hint.rows[cells.missing[hint.rows]]))
        return cells

    blocks = zip(reading.model.blocks, reading.cells, strict=True)
    return replace(
        reading, cells=[list(map(within, b.columns, part, strict=False)) for b, part in blocks]
    )


def _within(column: Column, cells: Cells, hint: Hint) -> Cells:
    if isinstance(cells, Numbers) and isinstance(column, NumericColumn) and hint.span:
        bounds = np.full((len(cells), 2), np.nan) if cells.bounds is None else cells.bounds.copy()
        bounds[hint.rows] = hint.span
        return column.supported(Numbers(cells.values, bounds))[0]
    if type(cells) is not Categories:
        return cells
    low, high = hint.span or (0, 0)
    members = tuple(
        code
        for code, level in enumerate(cells.levels)
        if (low <= float(level) <= high if hint.span else level in hint.levels)
    )
    codes = cells.codes.copy()
    codes[hint.rows] = len(cells.levels) + len(cells.sets)
    return Categories(codes, cells.levels, (*cells.sets, members)) if members else cells


def not_asked(table: Table, name: str) -> Bools:
    """The rows whose answer to an earlier question kept them from this one."""
    gate, *closed = table.amendments(name).get("gate", [None])
    if gate not in table.names:
        return np.zeros(table.n_rows, dtype=bool)
    cells, keys = table.categories(gate), set(map(level_key, closed))
    closing = [code for code, level in enumerate(cells.levels) if level_key(level) in keys]
    return np.isin(cells.codes, closing)


def as_asked(source: Table, filled: Table, fills: Mapping[str, Fill]) -> dict[str, Fill]:
    """Without the fills of questions that were not asked, by the `filled` gates.

    Where the table writes something in such cells, a blank gets that too.
    """
    gated = [name for name in fills if "gate" in source.amendments(name)]
    written, kept = source.as_written() if gated else source, dict(fills)
    for name in gated:
        cells, word = plain_cells(written, name), source.amendments(name).get("skipped")
        fill = fills[name].take(cells.incomplete[fills[name].rows])
        closed = not_asked(filled, name)[fill.rows]
        parts = [fill.take(~closed)]
        if word is not None:
            value = as_values(float(word) if fill.numeric else word)
            parts.append(Fill.bare(fill.rows[closed], value.repeat(closed.sum())))
        kept[name] = Fill.joined(parts)
    return {name: fill for name, fill in kept.items() if len(fill.rows)}
