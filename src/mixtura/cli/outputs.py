"""The files that `fit` writes."""

import shlex
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from mixtura.analysis.explanation import explain
from mixtura.cli.console import show_notes
from mixtura.cli.explanation import INTERVALS_FILE, Checks, show_checks
from mixtura.cli.summary import show_fit, show_study, show_written
from mixtura.compute import progress
from mixtura.flags import flag
from mixtura.report.files import FilePath, check_destination, staged
from mixtura.report.results import comparable, comparison, summary_document
from mixtura.report.row_files import IMPUTATION_FILES, write_rows
from mixtura.report.study import STUDY_FILES, Study
from mixtura.result import storage
from mixtura.result.fitted import Result
from mixtura.table import write_csv

FIT_FILES = ("clusters.csv", "summary.json", "model.json")
#: Results that one run writes and the next may not.
_OCCASIONAL_FILES = (
    *(
        "model.json",
        "alternatives.csv",
        "report.html",
        "output.RData",
        "tree.nwk",
        "dendrogram.png",
    ),
    *(*IMPUTATION_FILES, *STUDY_FILES, INTERVALS_FILE),
)


@dataclass(frozen=True)
class Destination:
    folder: Path
    #: Files that no result may replace.
    inputs: Sequence[FilePath | None]

    def check(self, names: Iterable[str]) -> None:
        check_destination(self.folder, names, self.inputs)

    def staged(self) -> AbstractContextManager[Path]:
        return staged(self.folder, self.inputs)

    def stale(self, written: Collection[str]) -> list[str]:
        return [n for n in _OCCASIONAL_FILES if n not in written and (self.folder / n).exists()]


@dataclass(frozen=True)
class Extras:
    """What is asked of a fit besides the usual files."""

    compare: list[str]
    report: bool
    r_output: bool
    checks: Checks


def write_fit(
    fitted: Result, destination: Destination, extras: Extras, threads: int
) -> Callable[[], None]:
    """Write a fit's results, and return what prints its summary."""
    reading, names = fitted.read(None, threads), fitted.cluster_names
    with destination.staged() as stage:
        checked = extras.checks.run(fitted, stage, threads)
        rows = write_rows(stage, fitted, reading, fitted.require_training().partitions)
        assignment, imputation = rows.assignment, rows.imputation
        explanation = explain(fitted, reading, assignment.posterior)
        document = summary_document(fitted, rows.tally, flag) | checked
        document["explanation"] = explanation.record()
        study = Study.of(fitted, assignment, extras.compare)
        document |= study.record()
        for name in [each for each in extras.compare if comparable(reading.table, each)][:1]:
            document["comparison"] = comparison(reading.table, name, assignment.labels, names)
        for name, frame in study.frames().items():
            write_csv(frame, stage / name)
        (stage / "summary.json").write_text(storage.dumps(document), encoding="utf-8")
        (stage / "model.json").write_text(
            storage.dumps(storage.to_document(fitted)), encoding="utf-8"
        )
        if extras.report:
            from mixtura.report.page import render

            progress.report("Drawing the report")
            page = render(
                fitted,
                assignment,
                explanation,
                imputation=imputation,
                study=study,
                document=document,
                command=_command(destination),
                voice=flag,
            )
            (stage / "report.html").write_text(page, encoding="utf-8")
        if extras.r_output:
            from mixtura.report.r_output import write_rdata

            write_rdata(stage / "output.RData", fitted, assignment, imputation)
        written = sorted(file.name for file in stage.iterdir())

    def show() -> None:
        show_fit(reading.table.source, fitted, document, explanation)
        show_study(study, reading.table)
        show_notes(fitted.summary.notices)
        show_checks(document, names)
        show_written(destination.folder, written, destination.stale(written))

    return show


def _command(destination: Destination) -> str:
    """The command as typed, but with no folders: a report is made to be sent to others."""
    paths = {Path(each) for each in (destination.folder, *destination.inputs) if each}

    def bare(word: str) -> str:
        option, sign, value = word.partition("=") if word.startswith("--") else ("", "", word)
        return option + sign + (Path(value).name or value if Path(value) in paths else value)

    return shlex.join(["mixtura", *map(bare, sys.argv[1:])])
