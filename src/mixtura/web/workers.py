"""The queues and their workers.

The database says what is to be done. The queues live in memory and are filled from it at each
start, so the two cannot disagree after a crash.
"""

import json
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
from django.utils import timezone

from mixtura.table.spelling import listed, quoted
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
    job = Job(
        command,
        run.name,
        run.reading,
        **run.choices_for_fit(),
        unpacked_mb=limits.unpacked_mb,
        server=os.getpid(),
        xlsx=run.last_reading.get("xlsx", False),
    )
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
    new_file = not (run.folder / files.UNDERSTANDING).exists()
    for name in job.products:
        (scratch / name).replace(run.folder / name)
    run = held.get()  # The one at hand has cached the documents that were just replaced.
    outcome = _as_read(run, new_file) if job.command == "read" else _as_finished(run)
    held.update(size=run.measure(), **outcome)
    if outcome["state"] == State.QUEUED:
        transaction.on_commit(partial(enqueue, held.get()))


def _as_read(run: Run, new_file: bool) -> dict[str, Any]:
    """A new file's param.ini suggests K. A start goes on if its columns are those shown."""
    found, start = run.last_reading, run.folder / files.SHOWN
    suggested = {"clusters": str(found["clusters"])} if new_file and found["clusters"] else {}
    outcome = {"state": State.READY, "options": run.options | suggested}
    if "failure" in found:
        return outcome | {"state": State.FAILED, "error": found["failure"]}
    if not start.exists():
        return outcome
    if obstacle := found["refusal"] or _surprise(json.loads(start.read_bytes()), run.in_use):
        return outcome | {"error": obstacle}
    return {"state": State.QUEUED, "submitted": timezone.now()}


def _surprise(shown: list[str], fitted: list[str]) -> str | None:
    changes = [
        f"{verb} {listed(map(quoted, sorted(names)))}"
        for verb, names in (("bring in", {*fitted} - {*shown}), ("drop", {*shown} - {*fitted}))
        if names
    ]
    text = f"Your choices also {', and '.join(changes)}. Check the columns, then start again."
    return text if changes else None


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
