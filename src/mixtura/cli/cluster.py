"""The Dask cluster of `--scheduler`."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

lazy from distributed import Client, KilledWorker, LocalCluster

from mixtura.compute import progress
from mixtura.errors import InputError
from mixtura.findings import Option
lazy from mixtura.compute.threads import thread_count
lazy from mixtura.table.partitions import matching_files

_CONNECT_SECONDS = 10


def part_files(data: str, scheduler: str | None) -> list[Path]:
    """The files that DATA stands for on Dask, where it may be a pattern or a folder."""
    return matching_files(data) if scheduler else []


@contextmanager
def connected(scheduler: str | None, workers: int | None, memory: str | None) -> Iterator[None]:
    """Within the block, Dask computes on the scheduler at this address, or on a "local" one."""
    if memory and scheduler != "local":
        raise InputError(
            Option("worker_memory"),
            " applies only with ",
            Option("scheduler", "local"),
            ".",
            kind="option",
        )
    if scheduler is None:
        yield
        return
    if find_spec("distributed") is None:
        raise InputError(
            Option("scheduler"),
            ' needs the dask extra. In the source folder, run: pip install ".[dask]"',
            kind="missing_extra",
        )
    progress.report("Connecting to the cluster")
    with ExitStack() as stack:
        # A part's error reaches the user as one message; the workers need not log it too.
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            address = scheduler
            if scheduler == "local":
                cluster = LocalCluster(
                    n_workers=thread_count(workers),
                    threads_per_worker=1,
                    memory_limit=memory or "auto",
                    host="127.0.0.1",
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                )
                address = stack.enter_context(cluster).scheduler_address
            stack.enter_context(Client(address, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No cluster could be reached at {scheduler}: {error}", kind="cluster"
            ) from None
        try:
            yield
        except KilledWorker:
            raise InputError(
                "Workers kept dying on one part of the table, most likely for lack of memory. "
                "Give them more, or save the table in smaller files or row groups.",
                kind="memory",
            ) from None
