"""`mixtura serve`, and `mixtura users` for its accounts."""

import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer
from typer import Argument, Option

from mixtura import findings
from mixtura.cli.console import say, show_table
from mixtura.errors import InputError
from mixtura.web.config import DEFAULT_DATA_DIR, MB, Config, Limits
lazy from mixtura.web import accounts, installation, server

DataDir = Annotated[
    Path, Option(metavar="DIR", help="Folder for the accounts, uploads and results.")
]
Name = Annotated[str, Argument(metavar="NAME", help="The account's name.")]

users = typer.Typer(help="Manage the accounts of the web service.", no_args_is_help=True)


def _most(unit: str, what: str) -> Any:
    return Option(metavar=unit, min=1, help=what)


def serve(
    host: Annotated[str, Option(metavar="ADDRESS", help="Address to listen on.")] = Config.host,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Port; 0 takes a free one.")
    ] = Config.port,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    signup: Annotated[
        bool | None,
        Option(help="Let visitors make accounts.  [default: only if just this machine can]"),
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another host name to answer to. Repeatable.")
    ] = None,
    public_url: Annotated[
        str | None, Option(metavar="URL", help="What users type, when a proxy stands in front.")
    ] = None,
    proxy: Annotated[
        str, Option(metavar="ADDRESS", help="Where that proxy connects from.")
    ] = Config.proxy,
    workers: Annotated[int, _most("N", "Fits at a time.")] = Config.workers,
    max_upload: Annotated[int, _most("MB", "Largest upload.")] = Limits.upload_mb,
    max_unpacked: Annotated[int, _most("MB", "Largest unpacked zip.")] = Limits.unpacked_mb,
    max_storage: Annotated[int, _most("MB", "Disk space for each account.")] = Limits.storage_mb,
    max_memory: Annotated[int, _most("MB", "Memory for each run.")] = Limits.memory_mb,
    max_time: Annotated[int, _most("SECONDS", "Time for each run.")] = Limits.seconds,
    max_queue: Annotated[int, _most("N", "Most runs waiting or at work.")] = Limits.queue,
    max_queue_each: Annotated[int, _most("N", "The same, an account.")] = Limits.queue_each,
) -> None:
    """Start the web service: upload a table, cluster it, download the results."""
    _require_extra()
    limits = Limits(
        upload_mb=max_upload,
        unpacked_mb=max_unpacked,
        storage_mb=max_storage,
        memory_mb=max_memory,
        seconds=max_time,
        queue=max_queue,
        queue_each=max_queue_each,
    )
    names = tuple(allow_host or ())
    config = Config(data_dir, host, port, names, public_url, proxy, signup, workers, limits)
    server.serve(config, lambda address: _announce(config, address))


def _announce(config: Config, address: str) -> None:
    say(f"Serving at {address}", "bold")
    say(f"Data is kept in {config.data_dir}. Ctrl-C stops the server.")
    if not config.signup_open:
        say("Sign-up is closed. Make accounts with `mixtura users add NAME`, or pass --signup.")
    if not (config.private or config.https):
        say("Passwords and data cross the network unencrypted. See --public-url for HTTPS.")


def _require_extra() -> None:
    if not all(map(find_spec, ("django", "waitress", "rdata"))):
        raise InputError(
            "The web service needs the web extra. In mixtura's source folder, run: "
            'pip install ".[web]"',
            kind="missing_extra",
        )


def _accounts(data_dir: Path, create: bool = False) -> ModuleType:
    _require_extra()
    if not (create or (data_dir / installation.DATABASE).exists()):
        raise InputError(
            f"{data_dir} holds no accounts. Give the server's ",
            findings.Option("data_dir"),
            ".",
            kind="option",
        )
    installation.create(data_dir)
    installation.load(Config(data_dir))
    return accounts


def _password() -> str:
    """Ask for the password. As an argument, other users of the machine could read it."""
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    return sys.stdin.readline().rstrip("\r\n")


@users.command("add")
def add_user(name: Name, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Make an account. The password is asked for, or read from standard input."""
    _accounts(data_dir, create=True).add(name, _password())
    say(f"Added {name} in {data_dir}.")


@users.command("password")
def reset_password(name: Name, data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Give an account a new password, and sign it out everywhere."""
    accounts = _accounts(data_dir)
    accounts.set_password(accounts.find(name), _password())
    say(f"Changed the password of {name}.")


@users.command("remove")
def remove_user(
    name: Name,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete an account with all its runs."""
    user = _accounts(data_dir).find(name)
    if not yes:
        typer.confirm(f"Delete {user.username} with all uploads and results?", abort=True)
    user.delete()
    say(f"Removed {name}.")


@users.command("list")
def list_users(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Show the accounts and what they store."""
    usage = _accounts(data_dir).usage()
    rows = ((name, runs, f"{size / MB:,.1f}") for name, runs, size in usage)
    show_table("Accounts", ("name", "runs", "MB"), rows)
