"""`mixtura report`."""

from typing import Annotated

from typer import Option

from mixtura.cli import fit_options as f
from mixtura.cli import options as o
from mixtura.cli.console import working
lazy from mixtura.analysis.completion import completed
lazy from mixtura.cli.destination import FIT_FILES, Destination
lazy from mixtura.cli.outputs import write_fit
lazy from mixtura.compute.threads import thread_count
lazy from mixtura.methods.revisit import with_rows
lazy from mixtura.report.finding import python_call
lazy from mixtura.report.spreadsheet import wants_workbook


def report(
    model: o.Model,
    data: o.Data,
    clusters: Annotated[
        int | None,
        Option("--clusters", "-k", metavar="K", help="Another count that the search kept."),
    ] = None,
    output: o.Output = o.DEFAULT_OUTPUT,
    compare: o.Compare = None,
    weights: f.Weights = None,
    r_output: f.ROutput = False,
    xlsx: f.Xlsx = None,
    jobs: o.Jobs = None,
    *,
    form: o.Format,
) -> None:
    """Write a fit's results again from its model and its table, with no new search.

    \b
    mixtura report results/model.json patients.csv -k 4 --compare stage -o four
    """
    destination = Destination(output, [data, model], jobs=jobs)
    destination.check(FIT_FILES)
    fitted, commands = o.saved_mixture(model, "have no report of this kind")
    with working():
        table = form.read(data, fitted.schema.rules)
        xlsx = wants_workbook(table, xlsx)
        compared = o.compared(table, compare)
        fitted = with_rows(fitted, table, o.weights(table, weights))
        # The fit's own command, and any switch of count that this one does not replace.
        earlier = commands[: 1 if clusters else 2] or [python_call(fitted)]
        threads = thread_count(jobs)
        fitted = completed(fitted.with_clusters(clusters) if clusters else fitted, threads)
        show = write_fit(
            fitted,
            destination,
            compared,
            threads,
            r_output=r_output,
            xlsx=xlsx,
            earlier_commands=earlier,
        )
    show()
