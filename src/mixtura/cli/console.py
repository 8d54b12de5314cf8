"""The terminal: printing, progress, errors and Ctrl-C. Users' text is never taken for markup."""

import json
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup
lazy from numba.core import event
lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
lazy from rich.table import Table

from mixtura.compute import progress
from mixtura.errors import InputError
from mixtura.findings import Finding
from mixtura.flags import flag
lazy from mixtura.table import printable

#: Set to "json", standard error gets progress, notices and the error as a JSON object a line.
PROGRESS_VARIABLE = "MIXTURA_PROGRESS"
_PIPED_WIDTH = 200
#: To fold a table into the terminal takes half a millisecond a line. Longer ones are only padded.
_MOST_FOLDED = 300


class Command(TyperCommand):
    """Refuses an option that takes one value but is given twice, since one value would be lost."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, count in given.items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} is given {count} times, and takes one value.")
        return super().parse_args(ctx, args)


class Commands(TyperGroup):
    """Runs every command under the error and signal handling of `command`."""

    def invoke(self, ctx: Any) -> Any:
        with command():
            return super().invoke(ctx)


def _console(stderr: bool = False) -> Any:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if terminal else _PIPED_WIDTH,
    )


def say(text: str = "", style: str | None = None) -> None:
    _console().print(printable(text), style=style, soft_wrap=True)


def show_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], left: Iterable[int] = (0,)
) -> None:
    """Print a table. Columns are aligned right, except those whose positions are in `left`."""
    lines = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    say()
    say(title, "bold")
    if len(lines) > _MOST_FOLDED:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        fields = (f"  {{:{'<' if j in left else '>'}{width}}}" for j, width in enumerate(widths))
        pattern = "".join(fields)
        typer.echo("\n".join(pattern.format(*line).rstrip() for line in lines))
        return
    table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2), show_header=any(header))
    for place, name in enumerate(lines[0]):
        table.add_column(name, justify="left" if place in left else "right", overflow="fold")
    for line in lines[1:]:
        table.add_row(*line)
    _console().print(table)


def show_notes(notes: Sequence[Finding]) -> None:
    if notes:
        say()
        say("Notes", "bold")
    for note in notes:
        say(f"  - {note.worded(flag)}")
        if _records_wanted():
            _emit(notice=note.record())


@contextmanager
def command() -> Iterator[None]:
    """Run a command: bad input is one message and status 2, and Ctrl-C or SIGTERM stops at once."""
    main = threading.current_thread() is threading.main_thread()
    handlers = {n: signal.signal(n, _stop) for n in (signal.SIGINT, signal.SIGTERM) if main}
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="replace")
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError, MemoryError) as error:
        finding = _finding_of(error)
        if _records_wanted():
            _emit(error=finding.record())
        typer.echo(f"Error: {printable(finding.worded(flag))}", err=True)
        raise typer.Exit(2) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _finding_of(error: InputError | OSError | MemoryError) -> Finding:
    if isinstance(error, InputError):
        return error.finding
    if isinstance(error, MemoryError):
        return Finding.of("memory", "There is not enough memory for this table.")
    message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return Finding.of("system", message)


def _stop(number: int, _: object) -> None:
    """Exit at once. An exception could be swallowed by the compiler, or wait for other threads."""
    if files := sys.modules.get("mixtura.report.files"):
        files.clean_up()
    show_cursor = "\x1b[?25h" if sys.stderr.isatty() else ""
    os.write(2, f"{show_cursor}\nStopped.\n".encode())
    os._exit(128 + number)


@contextmanager
def working() -> Iterator[None]:
    """Show a progress bar on a terminal, and say when kernels are being compiled."""

    class Compiling(event.Listener):
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                print(
                    "Compiling kernels for this machine. They are kept for later runs.",
                    file=sys.stderr,
                )

        def on_end(self, _: object) -> None:
            """Nothing to add."""

    with ExitStack() as stack:
        if _records_wanted():
            stack.enter_context(progress.listening(lambda task, done: _emit(task=task, done=done)))
        elif sys.stderr.isatty():
            stack.enter_context(_bar())
        stack.enter_context(event.install_listener("numba:compile", Compiling()))
        yield


def _records_wanted() -> bool:
    return os.environ.get(PROGRESS_VARIABLE) == "json"


def _emit(**record: object) -> None:
    print(json.dumps(record), file=sys.stderr, flush=True)


@contextmanager
def _bar() -> Iterator[None]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=_console(stderr=True), transient=True, refresh_per_second=4)
    task = bar.add_task("Starting", total=1)
    with (
        bar,
        progress.listening(lambda text, done: bar.update(task, description=text, completed=done)),
    ):
        yield
