"""What a user can do with a run. Each change checks and writes in one transaction."""

import hashlib
import json
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import F, Sum
from django.template.defaultfilters import pluralize
from django.utils import timezone

from mixtura.errors import InputError
from mixtura.names import checked_names
from mixtura.web import job, workers
from mixtura.web.config import MB
from mixtura.web.models import ACTIVE, EDITABLE, Run, State

_uploading = threading.Lock()


class Refused(Exception):
    """The request cannot be met now. The message is for the user."""


def upload(owner: Any, file: UploadedFile, token: str, model_of: Run | None = None) -> Run:
    """Start reading a new file, or applying the model of a finished run to it.

    The same file from the same showing of a form, as a double click sends it, is one run.
    """
    run = Run(owner=owner, name=file.name, applies=model_of.label if model_of else "")
    if token:
        digest = hashlib.file_digest(file.file, "sha256").hexdigest()
        run.id = uuid.uuid5(uuid.NAMESPACE_OID, ascii([owner.pk, token, file.name, digest]))
    with _uploading:
        if earlier := Run.objects.filter(id=run.id).first():
            return earlier
        with _creating(run, State.QUEUED if model_of else State.READING):
            _store(file, run)
            if model_of:
                shutil.copyfile(model_of.folder / job.RESULTS / job.MODEL, run.folder / job.MODEL)
    return run


def _store(file: UploadedFile, run: Run) -> None:
    with (run.folder / job.UPLOAD).open("wb") as target:
        target.writelines(file.chunks())


@transaction.atomic
def replace_file(run: Run, file: UploadedFile) -> None:
    """Go on with another file. What was said of the old one's layout and count goes with it."""
    _check_storage(run.owner, file.size - (run.folder / job.UPLOAD).stat().st_size)
    options = {name: value for name, value in run.options.items() if name != "headers"}
    if options.get("clusters") == str(run.last_reading.get("clusters")):
        del options["clusters"]
    marks = {name: value for name, value in run.reading.items() if name == "missing"}
    _change(run, name=file.name, reading=marks, options=options)
    submit(run, State.QUEUED if run.applies else State.READING)
    _forget(run, job.UNDERSTANDING, job.SHOWN)
    _store(file, run)
    Run.objects.filter(id=run.id).update(size=run.measure())


def copy(original: Run, count: int | None = None) -> Run:
    """The same file and choices as a new run, so that a finished one keeps its results.

    With a `count`, the run starts at once, from the original's model for that many clusters.
    """
    kept = ("owner", "name", "title", "applies", "reading", "options", "columns")
    run = Run(**{name: getattr(original, name) for name in kept})
    with _creating(run, State.QUEUED if count else None):
        for name in (job.UPLOAD, job.MODEL if run.applies else job.UNDERSTANDING):
            shutil.copyfile(original.folder / name, run.folder / name)
        if count:
            run.options = run.options | {"clusters": str(count)}
            shutil.copyfile(original.folder / job.RESULTS / job.MODEL, run.folder / job.MODEL)
    return run


@transaction.atomic
def rename(run: Run, names: list[str]) -> None:
    """Have the results written again from the model, with these names for its clusters."""
    model = json.loads((run.folder / job.RESULTS / job.MODEL).read_bytes())
    present = model["cluster_names"]
    changes = {
        old: new
        for old, new in zip(present, names, strict=False)
        if new.strip() and new != str(old)
    }
    try:
        model["cluster_names"] = checked_names(present, changes)
    except InputError as error:
        raise Refused(str(error)) from None
    if changes and Run.objects.filter(id=run.id, state=State.DONE).update(state=State.READY):
        submit(run, State.QUEUED)
        (run.folder / job.MODEL).write_text(json.dumps(model))


def _forget(run: Run, *names: str) -> None:
    """Delete these files of a run. A fit also loses its model, since its inputs have changed."""
    for name in names if run.applies else (*names, job.MODEL):
        (run.folder / name).unlink(missing_ok=True)


@transaction.atomic
def choose(run: Run, **choices: dict[str, Any]) -> None:
    """Store the user's choices."""
    _change(run, **choices, state=State.READY, error="")
    _forget(run, job.SHOWN)
    run.refresh_from_db()


@transaction.atomic
def start(run: Run) -> None:
    """Queue a run. Choices that no reading has checked go through one first: see `uses`."""
    if run.applies or (run.is_checked and not run.last_reading["refusal"]):
        submit(run, State.QUEUED)
    else:
        submit(run, State.READING)
        (run.folder / job.SHOWN).write_text(json.dumps(run.in_use))


@transaction.atomic
def submit(run: Run, state: State) -> None:
    """Queue a run, for reading or for its main work."""
    limits, active = settings.MIXTURA.limits, Run.objects.filter(state__in=ACTIVE)
    if active.filter(owner=run.owner).count() >= limits.queue_each:
        raise Refused(
            f"You have reached the limit of {limits.queue_each} run{pluralize(limits.queue_each)} "
            "waiting or at work. Wait for one to finish, or cancel it."
        )
    if active.count() >= limits.queue:
        raise Refused("The server's queue is full. Try again later.")
    _check_storage(run.owner, 0)
    fresh = {"step": "", "progress": 0, "error": "", "interruptions": 0}
    _change(run, state=state, ticket=F("ticket") + 1, submitted=timezone.now(), **fresh)
    run.refresh_from_db()
    transaction.on_commit(lambda: workers.enqueue(run))


def cancel(run: Run) -> None:
    active = Run.objects.filter(id=run.id, state__in=ACTIVE)
    active.update(state=State.DONE if run.has_results else State.CANCELLED, ticket=F("ticket") + 1)


def ahead_of(run: Run) -> int:
    waiting = Run.objects.filter(state__in=(State.QUEUED, State.RUNNING))
    return waiting.filter(submitted__lt=run.submitted).count()


def stored_bytes(owner: Any) -> int:
    return Run.objects.filter(owner=owner).aggregate(total=Sum("size", default=0))["total"]


def _change(run: Run, **fields: Any) -> None:
    if not Run.objects.filter(id=run.id, ticket=run.ticket, state__in=EDITABLE).update(**fields):
        raise Refused("This run has already been started.")


def _check_storage(owner: Any, more: int) -> None:
    limit = settings.MIXTURA.limits.storage_mb
    if stored_bytes(owner) + more > limit * MB:
        raise Refused(
            f"Your files and results would pass the limit of {limit:,} MB. Delete some runs first."
        )


@contextmanager
def _creating(run: Run, state: Any) -> Iterator[None]:
    """Make a run's folder for the block to fill; then save the run, and queue it in any `state`."""
    run.folder.mkdir()
    try:
        yield
        with transaction.atomic():
            run.size = run.measure()
            _check_storage(run.owner, run.size)
            run.save()
            if state:
                submit(run, state)
    except BaseException:
        shutil.rmtree(run.folder, ignore_errors=True)
        raise
