"""The queues and their workers.

The database says what is to be done. The queues live in memory and are filled from it at each
start, so the two cannot disagree after a crash.
"""

import logging
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F, QuerySet

from mixtura.web import job as files
from mixtura.web.job import Job
from mixtura.web.models import ACTIVE, Run, State
from mixtura.web.supervision import Failed, Killed, supervise

# A run may itself be what brings the server down.
_MOST_INTERRUPTIONS = 3
_READERS = 2
_STOPPING_SECONDS = 10
# -P: never import from the folder that holds the upload.
_CHILD = (sys.executable, "-P", "-m", "mixtura.web.child")

#: Runs with their tickets. None wakes a worker so that it can stop.
_Queue = SimpleQueue[tuple[UUID, int] | None]

_log = logging.getLogger(__name__)
_stopping = threading.Event()
# Apart, so that seeing a file's columns never waits for a fit.
_readings, _fits = _Queue(), _Queue()


class _Unwanted(Exception):
    """The run was cancelled or deleted, or the server is stopping."""


def _work(run_id: UUID, ticket: int) -> None:
    """Do what a run is waiting for. Every write goes through `held`, and so needs the ticket."""
    held = Run.objects.filter(id=run_id, ticket=ticket)
    try:
        held.filter(state=State.QUEUED).update(state=State.RUNNING)
        if run := held.first():
            _perform(run, held)
    except _Unwanted:
        held.filter(state=State.RUNNING).update(state=State.QUEUED)
    except Failed as failure:
        _log.info("Run %s failed.", run_id)
        _fail(held, str(failure))
    except Exception:
        if _fail(held, "The server met a fault. Its log says more."):
            _log.exception("Run %s met a fault.", run_id)
    finally:
        connection.close()


def _fail(held: QuerySet, error: str) -> bool:
    run = held.first()
    return bool(
        run and held.update(state=State.DONE if run.has_results else State.FAILED, error=error)
    )


def _work_through(queue: _Queue) -> None:
    while (order := queue.get()) and not _stopping.is_set():
        try:
            _work(*order)
        except Exception:
            # The database may be locked or full for now, and later runs still need this worker.
            _log.exception("The outcome of run %s could not be stored.", order[0])


def enqueue(run: Run) -> None:
    (_readings if run.state == State.READING else _fits).put((run.id, run.ticket))


def _perform(run: Run, held: QuerySet) -> None:
    limits, reading = settings.MIXTURA.limits, run.state == State.READING
    modelled = (run.folder / files.MODEL).exists()
    command = "read" if reading else "predict" if run.applies else "report" if modelled else "fit"
    uses = _uses(run) if command == "fit" else run.columns
    job = Job(command, run.name, run.reading, run.options, uses, limits.unpacked_mb, os.getpid())
    # A new folder each time: whatever is left of an earlier try cannot write into this one.
    with tempfile.TemporaryDirectory(dir=settings.SCRATCH_DIR) as name:
        scratch = Path(name)
        for source in (files.UPLOAD, files.MODEL) if modelled else (files.UPLOAD,):
            shutil.copyfile(run.folder / source, scratch / source)
        job.write(scratch)
        seconds = limits.reading_seconds if reading else limits.seconds
        try:
            supervise(_CHILD, scratch, seconds, limits.memory_mb, partial(_record_progress, held))
        except Killed:
            # A service manager signals the server and its children together.
            if _stopping.wait(1):
                raise _Unwanted from None
            raise
        _keep(run, held, scratch, job)


def _uses(run: Run) -> dict[str, str]:
    """The columns' uses. One left out as dependent stays out, even if the user drops its source."""
    gone = {name for name, use in run.columns.items() if use}
    shown = run.understanding["columns"] if run.understanding else []
    dependent = (column["name"] for column in shown if gone.intersection(column.get("follows", ())))
    return dict.fromkeys(dependent, "ignore") | run.columns


def _record_progress(held: QuerySet, step: str, progress: float) -> None:
    shown = held.values_list("step", "progress").first()
    if shown is None or _stopping.is_set():
        raise _Unwanted
    if shown != (step, progress):
        held.update(step=step, progress=progress)


@transaction.atomic
def _keep(run: Run, held: QuerySet, scratch: Path, job: Job) -> None:
    """Move a job's products into its run, which nobody can cancel or delete meanwhile."""
    if not held.exists():
        return
    shutil.rmtree(run.folder / files.RESULTS, ignore_errors=True)
    for name in job.products:
        (scratch / name).replace(run.folder / name)
    outcome = _as_read(run) if job.command == "read" else _as_finished(run)
    held.update(size=run.measure(), **outcome)


def _as_read(run: Run) -> dict[str, Any]:
    """Choices for columns that this reading lacks are dropped, and param.ini suggests K."""
    found = run.understanding or {}
    uses = {column["name"]: (*files.ROLES, *column["offered"]) for column in found["columns"]}
    columns = {name: use for name, use in run.columns.items() if use in uses.get(name, ())}
    first = found["clusters"] and not run.options
    options = {"clusters": str(found["clusters"])} if first else run.options
    return {"state": State.READY, "columns": columns, "options": options}


def _as_finished(run: Run) -> dict[str, Any]:
    _log.info("Run %s finished.", run.id)
    return {"state": State.DONE, "n_clusters": len((run.overview or {})["clusters"])}


def _recover() -> None:
    """Queue again, in their order, the runs that the last server did not finish."""
    shutil.rmtree(settings.SCRATCH_DIR, ignore_errors=True)
    settings.SCRATCH_DIR.mkdir(exist_ok=True)
    interrupted = Run.objects.filter(state=State.RUNNING)
    interrupted.filter(interruptions__gte=_MOST_INTERRUPTIONS - 1).update(
        state=State.FAILED,
        error=f"The server went down {_MOST_INTERRUPTIONS} times during this run, so it was not "
        "started again by itself.",
    )
    interrupted.update(state=State.QUEUED, interruptions=F("interruptions") + 1)
    for run in Run.objects.filter(state__in=ACTIVE).order_by("submitted"):
        enqueue(run)


@contextmanager
def working(fits_at_once: int) -> Iterator[None]:
    """Work through the queues. At the end, runs at work are stopped and wait for the next start."""
    _recover()
    queues = [_readings] * _READERS + [_fits] * fits_at_once
    # Daemons, so that one which is stuck cannot keep the server from ending.
    threads = [threading.Thread(target=_work_through, args=[q], daemon=True) for q in queues]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        _stopping.set()
        for queue in queues:
            queue.put(None)
        deadline = time.monotonic() + _STOPPING_SECONDS
        for thread in threads:
            thread.join(deadline - time.monotonic())
