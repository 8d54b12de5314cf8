"""The files that `fit` writes."""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mixtura.analysis.explanation import explain
from mixtura.analysis.rules import find_rules, why_no_rules
from mixtura.cli.console import say, show_notes
from mixtura.cli.destination import Destination
from mixtura.cli.fit_options import INTERVALS_FILE, Checks
from mixtura.cli.summary import show_checks, show_fit, show_study
from mixtura.compute import progress
from mixtura.flags import flag, report_voice
from mixtura.report.results import comparable, comparison, summary_document, write_json
from mixtura.report.row_files import writing_rows
from mixtura.report.scene import Scene
from mixtura.report.spreadsheet import WORKBOOK, sheets_of, write_workbook
from mixtura.report.study import Study
from mixtura.result import storage
from mixtura.result.fitted import Result
from mixtura.table import write_csv
lazy from mixtura.analysis.intervals import parameter_intervals
lazy from mixtura.analysis.ratio import ratio_test
lazy from mixtura.analysis.stability import stability
lazy from mixtura.report.page import render
lazy from mixtura.report.r_output import write_rdata


def write_fit(
    fitted: Result,
    destination: Destination,
    compare: list[str],
    threads: int,
    *,
    checks: Checks | None = None,
    report: bool = True,
    r_output: bool,
    xlsx: bool,
    earlier_commands: Sequence[str] = (),
) -> Callable[[], None]:
    """Write a fit's results, and return a function that prints its summary."""
    reading, names = fitted.read(None, threads), fitted.cluster_names
    with destination.staged() as stage, ExitStack() as stack:
        checked = run_checks(checks, fitted, stage, threads) if checks else {}
        partitions = fitted.require_training().partitions
        rows = stack.enter_context(writing_rows(stage, fitted, reading, partitions))
        assignment, imputation = rows.assignment, rows.imputation
        explanation = explain(fitted, reading, assignment.posterior, outliers=assignment.outliers)
        document = summary_document(fitted, rows.tally, flag) | checked
        document["explanation"] = explanation.record()
        study = Study.of(fitted, assignment, compare)
        document |= study.record()
        if groups := next((name for name in compare if comparable(reading.table, name)), None):
            document["comparison"] = comparison(reading.table, groups, assignment.labels, names)
        for name, frame in study.frames().items():
            write_csv(frame, stage / name)
        rules = None
        if not why_no_rules(fitted):
            rules = find_rules(fitted, reading, assignment.labels, explanation)
            document["rules"] = asdict(rules)
            for name, content in rules.files().items():
                (stage / name).write_bytes(content)
        if xlsx:
            progress.report("Writing the workbook")
            write_workbook(
                stage / WORKBOOK, sheets_of(Scene(fitted, assignment, explanation), study)
            )
        write_json(stage / "summary.json", document)
        commands = list(dict.fromkeys([*earlier_commands, command_line(destination)]))
        write_json(stage / "model.json", storage.to_document(fitted) | {"commands": commands})
        if report:
            progress.report("Drawing the report")
            page = render(
                fitted,
                assignment,
                explanation,
                imputation=imputation,
                study=study,
                document=document,
                command="\n".join(commands),
                voice=report_voice.get(),
            )
            (stage / "report.html").write_text(page, encoding="utf-8")
        if r_output:
            write_rdata(stage / "output.RData", fitted, assignment.by_visit(), imputation)

    def show() -> None:
        show_fit(reading.table.source, fitted, document, explanation)
        show_study(study, reading.table)
        show_notes([*fitted.summary.notices, *(imputation.findings() if imputation else ())])
        show_checks(document, names)
        if rules:
            say()
            say(f"rules.txt: {rules.headline}")
        destination.conclude()

    return show


def run_checks(checks: Checks, fitted: Result, stage: Path, threads: int) -> dict[str, Any]:
    """Write any intervals into `stage`, and return the entries for summary.json."""
    if checks == Checks():
        return {}
    entries, seed = {}, fitted.summary.options.get("random_state", 0)
    # The test comes first, since it is the one that some models refuse.
    if checks.test_k:
        entries["likelihood_ratio_test"] = ratio_test(fitted, checks.test_k, seed, threads).record()
    if checks.stability:
        entries["stability"] = stability(fitted, checks.stability, seed, threads).record()
    if checks.intervals:
        table = parameter_intervals(fitted, checks.intervals, 0.95, seed, threads)
        write_csv(table, stage / INTERVALS_FILE)
        entries["parameter_intervals"] = {"level": 0.95, "n_resamples": checks.intervals}
    return entries


def command_line(destination: Destination) -> str:
    """The command as typed, but with no folders: a report is made to be sent to others."""
    paths = {destination.folder, *destination.inputs}

    def bare(word: str) -> str:
        option, sign, value = word.partition("=") if word.startswith("--") else ("", "", word)
        return option + sign + (Path(value).name or value if Path(value) in paths else value)

    return shlex.join(["mixtura", *map(bare, sys.argv[1:])])
