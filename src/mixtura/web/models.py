"""What the database holds. A change here needs a migration: see docs/service.md."""

import hashlib
import json
import shutil
import uuid
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse

from mixtura.web import job, uses
from mixtura.web.labels import LABELS


class State(models.TextChoices):
    READING = "reading", "Reading"
    READY = "ready", "Ready to start"
    QUEUED = "queued", "Waiting"
    RUNNING = "running", "Running"
    DONE = "done", "Finished"
    FAILED = "failed", "Failed"
    CANCELLED = "cancelled", "Cancelled"


ACTIVE = (State.READING, State.QUEUED, State.RUNNING)
EDITABLE = (State.READY, State.FAILED, State.CANCELLED)


class Run(models.Model):
    """An uploaded file, the choices made for it, and what came of them."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE)
    #: The file's name on the user's machine.
    name = models.CharField(max_length=255)
    #: What the user calls the run, if not by that name.
    title = models.CharField(max_length=120, blank=True)
    #: The name of the run whose model is applied; blank for a fit.
    applies = models.CharField(max_length=255, blank=True)
    #: Options by their names on the command line: how to read the file, and how to fit. The
    #: latter also holds `column_weights` by column, and the `headers` chosen for other sheets.
    reading = models.JSONField(default=dict)
    options = models.JSONField(default=dict)
    #: For each column that the user changed, a family or one of `job.ROLES`.
    columns = models.JSONField(default=dict)

    state = models.CharField(max_length=16, choices=State, default=State.READY, db_index=True)
    #: Rises with each start and cancellation. A job whose ticket is out of date stops.
    ticket = models.PositiveIntegerField(default=0)
    #: How often the server died while this run was at work.
    interruptions = models.PositiveIntegerField(default=0)
    step = models.CharField(max_length=200, blank=True)
    progress = models.FloatField(default=0)
    error = models.TextField(blank=True)
    n_clusters = models.PositiveIntegerField(null=True)
    #: Bytes on disk.
    size = models.PositiveBigIntegerField(default=0)
    created = models.DateTimeField(auto_now_add=True)
    submitted = models.DateTimeField(null=True)

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.id])

    @property
    def folder(self) -> Path:
        return settings.DATA_DIR / "runs" / str(self.id)

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def has_results(self) -> bool:
        """Whether results exist, as they do while a finished run is queued to rename clusters."""
        return (self.folder / job.OVERVIEW).exists()

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @cached_property
    def last_reading(self) -> dict[str, Any]:
        """What the last reading of this file found, perhaps under other reading options."""
        return self._document(job.UNDERSTANDING) or {}

    @property
    def found_columns(self) -> list[dict[str, Any]]:
        """The columns under the present reading options; none if the file is yet to be read so."""
        current = self.last_reading.get("reading", self.reading) == self.reading
        return self.last_reading.get("columns", []) if current else []

    @property
    def in_use(self) -> list[str]:
        return uses.in_use(self.found_columns, self.columns)

    def choices_for_fit(self) -> dict[str, dict[str, str]]:
        """The stored choices that apply to the columns found."""
        options, found = dict(self.options), self.found_columns
        weights = options.pop("column_weights", {})
        return {
            "options": {name: value for name, value in options.items() if name in LABELS},
            "columns": uses.applicable(found, self.columns),
            "column_weights": uses.weights_in_use(found, self.columns, weights),
        }

    @property
    def is_checked(self) -> bool:
        """Whether the last reading prepared a fit with all the choices that bear on the columns."""
        choices = self.choices_for_fit()
        now = [choices["columns"], choices["column_weights"], self.options.get("seed")]
        return bool(self.found_columns) and self.last_reading.get("checked") == now

    @property
    def revision(self) -> str:
        """Changes with all that the page of choices shows, so that an outdated page is known."""
        shown = json.dumps([self.ticket, self.reading, self.options, self.columns], sort_keys=True)
        return hashlib.sha256(shown.encode()).hexdigest()

    @cached_property
    def overview(self) -> dict[str, Any] | None:
        return self._document(job.OVERVIEW)

    def result_files(self) -> dict[str, Path]:
        files = (self.folder / job.RESULTS).iterdir() if self.state == State.DONE else ()
        return {file.name: file for file in sorted(files)}

    def measure(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())

    def _document(self, name: str) -> dict[str, Any] | None:
        try:
            return json.loads((self.folder / name).read_bytes())
        except FileNotFoundError:
            return None


@receiver(post_delete, sender=Run)
def _remove_files(instance: Run, **_: Any) -> None:
    transaction.on_commit(partial(shutil.rmtree, instance.folder, ignore_errors=True))


class Attempt(models.Model):
    """A recent try at a password, or at making an account."""

    #: A digest of the account's name: people type their password there by mistake.
    account = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    time = models.DateTimeField(auto_now_add=True, db_index=True)
