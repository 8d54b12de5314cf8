"""Making a table from the raw columns that a file or a frame gave."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixtura.findings import Finding
from mixtura.table.conventions import Conventions, Options, Raw, is_text
from mixtura.table.limits import CELL_LENGTH
from mixtura.table.origin import Origin
from mixtura.table.rules import column_at
from mixtura.table.sparse import COUNTS, TermMatrix
from mixtura.table.spelling import listed, quoted, unique_names
from mixtura.table.table import Table


def assembled(
    names: Sequence[str] | None, raws: Sequence[Raw], origin: Origin, options: Options
) -> Table:
    """A table of the given columns, under names made distinct, or else named x0, x1, ..."""
    names = names or [f"x{j}" for j in range(len(raws))]
    unique = unique_names(names)
    if renamed := [new for old, new in zip(names, unique, strict=True) if old != new]:
        sentence = (
            f"Columns with a blank or repeated name are called {listed(map(quoted, renamed))}."
        )
        notice = Finding.of("renamed", sentence, column=renamed[0], others=tuple(renamed[1:]))
        origin = replace(origin, notices=(*origin.notices, notice))
    conventions = Conventions(raws, options)
    columns = {name: column_at(conventions, position) for position, name in enumerate(unique)}
    table = Table(conventions, columns, origin)
    for name, raw in zip(unique, raws, strict=True):
        if is_text(raw) and raw.estimated_size() > CELL_LENGTH.most:
            for row in (raw.str.len_bytes() > CELL_LENGTH.most).arg_true():
                CELL_LENGTH.check(len(raw[row]), table.where(row, name), **table.place(row, name))
    return table


def of_terms(terms: TermMatrix, origin: Origin) -> Table:
    conventions = Conventions([np.arange(len(terms.codes))], terms=terms)
    empty = terms.totals == 0
    origin = replace(origin, named=False, empty=empty if 0 < empty.sum() < len(empty) else None)
    return Table(conventions, {COUNTS: column_at(conventions, 0)}, origin)
