"""The command line. Its heavy imports are lazy, so that `--help` is instant."""

import atexit
import gc
from typing import Annotated

import typer

from mixtura.cli.compare import compare
from mixtura.cli.console import Command, Commands
from mixtura.cli.fit import fit
from mixtura.cli.impute import impute
from mixtura.cli.inspect import inspect
from mixtura.cli.options import with_groups
from mixtura.cli.predict import predict
from mixtura.cli.rename import rename
from mixtura.cli.report import report
from mixtura.cli.serve import serve, users
from mixtura.cli.tree import tree
from mixtura.version import __version__

app = typer.Typer(
    cls=Commands,
    help="Find the groups in a table of numbers, categories and counts, with missing cells.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (fit, predict, rename, report, impute, inspect, tree, compare, serve):
    app.command(cls=Command)(with_groups(command))
app.add_typer(users, name="users")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"mixtura {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Options that come before the command."""


def main() -> None:
    # Imports make a million objects that live to the end. Searching them for cycles, on the way and
    # at exit, would take a fifth of a small fit's time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # Windows would otherwise have a pattern of parts, or a marker such as ?, expanded as files.
    app(prog_name="mixtura", windows_expand_args=False)
