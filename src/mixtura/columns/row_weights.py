"""The rows' weights, from a column of the table."""

from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.findings import Option
from mixtura.spec.checks import row_weights
from mixtura.table import Table
from mixtura.table.spelling import quoted


def weights_in(table: Table, name: str) -> Floats | None:
    remedy = " choose another column for ", Option("sample_weight"), "."
    if table.kind(name) in ("text", "date"):
        text = f"{table.source}: {quoted(name)} does not hold numbers, so it cannot weigh the rows."
        raise InputError(text, " Correct it, or", *remedy, column=name)
    values = table.numbers(name).values
    if not (values >= 0).all():
        row = int((~(values >= 0)).argmax())
        cell = quoted(text) if (text := table.text(row, name)) else "a blank"
        fault = f"{table.where(row, name)}: {cell} is not a weight (a number, 0 or more)."
        raise InputError(fault, " Correct it, or", *remedy, column=name)
    return row_weights(values, table.n_rows)
