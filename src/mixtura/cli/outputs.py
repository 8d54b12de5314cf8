"""The files that `fit` writes."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mixtura.analysis.explanation import explain
from mixtura.cli.console import say, show_notes
from mixtura.cli.explanation import INTERVALS_FILE, Checks, show_checks
from mixtura.cli.summary import show_fit, show_study
from mixtura.compute import progress
from mixtura.flags import flag
from mixtura.report.files import FilePath, check_destination, is_untouched_result, staged
from mixtura.report.results import comparable, comparison, summary_document
from mixtura.report.row_files import IMPUTATION_FILES, write_rows
from mixtura.report.study import STUDY_FILES, Study
from mixtura.result import storage
from mixtura.result.fitted import Result
from mixtura.table import write_csv

FIT_FILES = ("clusters.csv", "clustered.csv", "summary.json", "model.json")
_DRAWS = r"imputed_\d+\.csv"
#: Patterns for the results that one run writes and the next may not.
OF_IMPUTATION = (*IMPUTATION_FILES, _DRAWS)
OF_ROWS = (
    *("alternatives.csv", "summary.json", "report.html", "output.RData", "tree.nwk"),
    *("dendrogram.png", *STUDY_FILES, INTERVALS_FILE, *OF_IMPUTATION),
)
OF_A_FIT = (*OF_ROWS, "model.json")


@dataclass(frozen=True)
class Destination:
    folder: Path
    #: Files that no result may replace.
    inputs: Sequence[FilePath | None]
    #: Earlier results that this run outdates, whether or not it writes them.
    outdates: Sequence[str] = OF_A_FIT
    written: list[str] = field(default_factory=list)

    def check(self, names: Iterable[str]) -> None:
        check_destination(self.folder, names, self.inputs)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        with staged(self.folder, self.inputs) as stage:
            yield stage
            self.written[:] = sorted(file.name for file in stage.iterdir())

    def conclude(self) -> None:
        """Remove what is left of an earlier run, and say what the folder holds."""
        inputs = [each for each in self.inputs if each and Path(each).exists()]
        stale = [
            file
            for file in sorted(self.folder.iterdir())
            if re.fullmatch("|".join(self.outdates), file.name)
            and file.name not in self.written
            and not any(file.is_file() and file.samefile(each) for each in inputs)
        ]
        ours = list(filter(is_untouched_result, stale))
        for file in ours:
            file.unlink()
        say()
        say(f"Wrote {_listing(self.written)} in {self.folder}")
        if ours:
            say(f"Removed an earlier run's {_listing(file.name for file in ours)}")
        if others := [file.name for file in stale if file not in ours]:
            say(f"Also there, but not from this run: {_listing(others)}")


def _listing(names: Iterable[str]) -> str:
    names = sorted(names, key=lambda name: (bool(re.fullmatch(_DRAWS, name)) and len(name), name))
    if len(draws := [name for name in names if re.fullmatch(_DRAWS, name)]) > 2:
        names[-len(draws) :] = [f"{draws[0]} to {draws[-1]}"]
    return ", ".join(names)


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
    paths = {Path(each) for each in (destination.folder, *destination.inputs) if each}

    def bare(word: str) -> str:
        option, sign, value = word.partition("=") if word.startswith("--") else ("", "", word)
        return option + sign + (Path(value).name or value if Path(value) in paths else value)

    return shlex.join(["mixtura", *map(bare, sys.argv[1:])])
