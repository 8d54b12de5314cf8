"""The process that does one job, in a scratch folder. Only here is an upload ever opened."""

import json
import os
import runpy
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from mixtura.errors import InputError
from mixtura.flags import report_voice
from mixtura.web import job as files
from mixtura.web.job import Job
lazy from mixtura.report.manifest import MANIFEST
lazy from mixtura.web import digests
lazy from mixtura.web.bundle import unpack
lazy from mixtura.web.voice import label


def main() -> None:
    job = Job.read(Path())
    threading.Thread(target=_end_with, args=[job.server], daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(5)  # Pages come first.
    try:
        _perform(job)
    except InputError as error:
        print(json.dumps({"error": error.finding.record()}), file=sys.stderr)
        sys.exit(2)


def _end_with(server: int) -> None:
    """Exit when the server does, since nothing else holds this process to its limits."""
    with suppress(psutil.Error):
        process = psutil.Process(server)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(1)


def _perform(job: Job) -> None:
    # The lazy imports load only now, so the threads that they start inherit the low priority.
    bundle = unpack(Path(files.UPLOAD), job.name, job.unpacked_mb)
    descriptor = bundle.descriptor if job.uses_descriptor else None
    if job.command == "read":
        digests.write_understanding(bundle, descriptor, job)
    else:
        report_voice.set(label)
        _run_mixtura(job.arguments(bundle.data, descriptor))
        # No command writes here again, and all that is here can be downloaded.
        Path(files.RESULTS, MANIFEST).unlink()
        digests.write_overview()
        shutil.make_archive(Path(files.ARCHIVE).stem, "zip", files.RESULTS)


def _run_mixtura(arguments: list[str]) -> None:
    """`python -m mixtura`, with arguments that are of any length and hidden from `ps`."""
    sys.argv[1:] = arguments
    try:
        runpy.run_module("mixtura", run_name="__main__")
    except SystemExit as end:
        if end.code:
            raise


if __name__ == "__main__":
    main()
