"""The line that long work shows in Python."""

import io
import sys
import time

from mixtura.compute import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_long_work_says_what_it_does_on_a_terminal_and_erases_the_line(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress, "_LONG", 0.2)
    with progress.shown_if_long():
        progress.report("Converging")
        deadline = time.monotonic() + 30
        while "Converging" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    *_, line, blank, end = terminal.getvalue().split("\r")
    assert line.startswith("Converging (") and blank == " " * len(line) and not end


def test_a_log_file_gets_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    monkeypatch.setattr(progress, "_LONG", 0)
    with progress.shown_if_long():
        time.sleep(0.05)
    assert not log.getvalue()
