"""A child's standard error, where it reports progress and findings as a JSON object a line."""

import json
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from mixtura.findings import Finding


@dataclass
class Transcript:
    """What a child has reported so far. `catch_up` reads the lines that are new."""

    file: BinaryIO
    step: tuple[str, float] = ("Starting", 0.0)
    notices: list[Finding] = field(default_factory=list)
    error: Finding | None = None
    other_lines: list[str] = field(default_factory=list)
    _unfinished: bytes = b""

    def catch_up(self) -> None:
        *lines, self._unfinished = (self._unfinished + self.file.read()).split(b"\n")
        for line in (raw.decode(errors="replace").rstrip() for raw in lines):
            try:
                self._take(json.loads(line))
            except ValueError, TypeError, KeyError:
                self.other_lines.append(line)

    def _take(self, report: Any) -> None:
        if "notice" in report:
            self.notices.append(Finding.from_record(report["notice"]))
        elif "error" in report:
            self.error = Finding.from_record(report["error"])
        else:
            self.step = report["task"], report["done"]
