"""`mixtura inspect`."""

from mixtura.cli import options as o
from mixtura.cli.console import say, show_notes, show_table
from mixtura.errors import InputError
from mixtura.findings import sentences
from mixtura.flags import flag
lazy from mixtura.columns.inspection import inspect_columns
lazy from mixtura.columns.roles import Roles
lazy from mixtura.table.spelling import plural


def inspect(
    data: o.Data,
    ignore: o.Ignore = None,
    family: o.Family = None,
    descriptor: o.Descriptor = None,
    *,
    form: o.Format,
) -> None:
    """Show how each column is understood, without fitting."""
    table = form.read(data)
    spec = o.spec_of("mixture", table, family, ignore, descriptor=descriptor)
    views, notices = inspect_columns(table, Roles.of(table, spec.columns))
    size = f"{plural(table.n_rows, 'row')}, {plural(len(table.names), 'column')}"
    say(f"{table.source}: {size}", "bold")
    rows = (
        (
            view.name,
            view.kind,
            view.missing or "",
            view.uncertain or "",
            view.values,
            f"left out: {view.left_out.worded(flag)}"
            if view.left_out
            else " or ".join(view.families) or "refused",
        )
        for view in views
    )
    header = "column", "read as", "missing", "uncertain", "values", "family"
    show_table("Columns", header, rows, left=(0, 1, 4, 5))
    show_notes(notices)
    if faults := [view.fault for view in views if view.fault]:
        raise InputError(" ".join(sentences(faults[:5], flag)))
