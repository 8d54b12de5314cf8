"""`mixtura rename`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from mixtura.cli.console import say
from mixtura.errors import InputError
lazy from mixtura.cli.destination import Destination
lazy from mixtura.report.renaming import write_renamed


def rename(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of results.")],
    names: Annotated[
        list[str],
        Argument(metavar="OLD=NEW...", help="A cluster's number or name, and its new one."),
    ],
) -> None:
    """Name the clusters in the model, the report and every file, and so in later predictions.

    \b
    mixtura rename mixtura-results 0=Loyal "1=At risk"
    """
    changes: dict[str, str] = {}
    for old, sign, new in (pair.partition("=") for pair in names):
        if not sign or old in changes:
            raise InputError(f'Give each cluster one name, as in 0=Loyal, not "{old}{sign}{new}".')
        changes[old] = new
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that a fit wrote.")
    destination = Destination(folder, [], ())
    results = destination.results()
    with destination.staged(rewriting=results) as stage:
        renamed = write_renamed(folder, results, stage, changes)
    say(f"The clusters are {', '.join(map(str, renamed))}.", "bold")
    destination.conclude()
