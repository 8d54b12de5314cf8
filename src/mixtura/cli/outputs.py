"""The files that `fit` writes."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mixtura.analysis.explanation import explain
from mixtura.cli.console import show_notes
from mixtura.cli.destination import Destination
from mixtura.cli.explanation import Checks, show_checks
from mixtura.cli.summary import show_fit, show_study
from mixtura.compute import progress
from mixtura.flags import flag
from mixtura.report.results import comparable, comparison, summary_document
from mixtura.report.row_files import write_rows
from mixtura.report.study import Study
from mixtura.result import storage
from mixtura.result.fitted import Result
from mixtura.table import write_csv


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
                command=command_line(destination),
                voice=flag,
            )
            (stage / "report.html").write_text(page, encoding="utf-8")
        if extras.r_output:
            from mixtura.report.r_output import write_rdata

            write_rdata(stage / "output.RData", fitted, assignment, imputation)

    def show() -> None:
        show_fit(reading.table.source, fitted, document, explanation)
        show_study(study, reading.table)
        show_notes([*fitted.summary.notices, *(imputation.findings() if imputation else ())])
        show_checks(document, names)
        destination.conclude()

    return show


def command_line(destination: Destination) -> str:
    """The command as typed, but with no folders: a report is made to be sent to others."""
    paths = {destination.folder, *destination.inputs}

    def bare(word: str) -> str:
        option, sign, value = word.partition("=") if word.startswith("--") else ("", "", word)
        return option + sign + (Path(value).name or value if Path(value) in paths else value)

    return shlex.join(["mixtura", *map(bare, sys.argv[1:])])
