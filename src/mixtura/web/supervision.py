"""Running a child process under a time and a memory limit."""

import logging
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from mixtura.web.config import MB
from mixtura.web.job import TRANSCRIPT
from mixtura.web.transcript import Transcript
from mixtura.web.voice import sentence

_log = logging.getLogger(__name__)
_TICK = 0.1
_BAD_INPUT = 2
_LONGEST_MESSAGE = 4000

_ENVIRONMENT = {"MIXTURA_PROGRESS": "json", "PYTHONIOENCODING": "utf-8"}


class Failed(Exception):
    """The child did not finish. The message is for the user."""


class Killed(Failed):
    """Something other than the server ended the child."""


def supervise(
    command: Sequence[str],
    folder: Path,
    seconds: float,
    memory_mb: int,
    on_tick: Callable[[str, float], None],
) -> None:
    """Run `command` in `folder`. `on_tick` is told its progress, and may raise to stop it."""
    log = folder / TRANSCRIPT
    with log.open("wb") as err, log.open("rb") as written:
        child = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=err,
            # Ctrl-C in the operator's terminal is for the server, which requeues the run.
            start_new_session=True,
        )
        transcript, deadline = Transcript(written), time.monotonic() + seconds
        try:
            while child.poll() is None:
                _enforce(child.pid, deadline, seconds, memory_mb)
                transcript.catch_up()
                on_tick(*transcript.step)
                time.sleep(_TICK)
        finally:
            if child.poll() is None:
                for process in _process_tree(child.pid):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                child.wait()
        transcript.catch_up()
    if child.returncode:
        raise _failure(child.returncode, transcript, folder)


def _enforce(pid: int, deadline: float, seconds: float, memory_mb: int) -> None:
    if time.monotonic() > deadline:
        raise Failed(
            f"It was stopped at the time limit of {seconds:,} seconds. "
            "Try fewer numbers of clusters, fewer columns or a sample of the rows."
        )
    # Resident memory: compilers and thread pools reserve far more address space than they use.
    if sum(map(_resident_bytes, _process_tree(pid))) > memory_mb * MB:
        raise Failed(
            f"It was stopped at the memory limit of {memory_mb:,} MB. "
            "Try fewer columns or a sample of the rows."
        )


def _process_tree(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.Error:
        return 0


def _failure(status: int, transcript: Transcript, folder: Path) -> Failed:
    if status == _BAD_INPUT and transcript.error:
        message = sentence(transcript.error)
        return Failed(message.replace(f"{folder}{os.sep}", "")[:_LONGEST_MESSAGE])
    # A traceback names the server's files, so it goes to the operator alone.
    _log.error("A job ended with status %d:\n%s", status, "\n".join(transcript.other_lines[-40:]))
    if status < 0:
        return Killed(
            f"Its process was killed (signal {-status}), perhaps because the server ran short "
            "of memory. Start it again, or try a sample of the rows."
        )
    return Failed("It met a fault in mixtura. The details are in the server's log.")
