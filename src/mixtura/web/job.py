"""What the server asks of a child process, and the files that they pass each other."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

lazy from mixtura.table.markers import listed_markers

UPLOAD = "upload"
MODEL = "model.json"
UNDERSTANDING = "columns.json"
#: The columns that the page showed in use, while the choices of a start are being checked.
SHOWN = "shown.json"
RESULTS = "results"
ARCHIVE = "results.zip"
OVERVIEW = "overview.json"
TRANSCRIPT = "stderr.txt"
_ORDER = "job.json"

#: What a column can be, other than data of some family. Each is an option of `mixtura fit`.
ROLES = {
    "ignore": "Leave out",
    "compare": "Compare with the clusters",
    "covariates": "Predict membership",
    "labels": "Known classes",
    "weights": "Row weights",
    "subject": "Subject of the row",
    "time": "Time of the row",
    "predictors": "Predictor within clusters",
    "adjust": "Adjust for it",
}
#: The roles that only one column can have.
SINGLE_ROLES = ("labels", "weights", "subject", "time")


@dataclass(frozen=True)
class Job:
    #: "read", "fit", "predict", or "report" for a fit whose model is at hand.
    command: str
    #: The uploaded file's name, for messages.
    name: str
    reading: dict[str, str]
    #: As `Run.choices_for_fit` gives them.
    options: dict[str, str]
    columns: dict[str, str]
    column_weights: dict[str, str]
    unpacked_mb: int
    #: The process that the job must not outlive.
    server: int
    #: Whether a workbook has room for the table.
    xlsx: bool

    def write(self, folder: Path) -> None:
        (folder / _ORDER).write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / _ORDER).read_bytes()))

    @property
    def products(self) -> tuple[str, ...]:
        return (UNDERSTANDING,) if self.command == "read" else (RESULTS, ARCHIVE, OVERVIEW)

    @property
    def uses_descriptor(self) -> bool:
        return self.reading.get("descriptor") != "no"

    def format(self) -> dict[str, Any]:
        """The reading options, as `read_table` takes them."""
        given: dict[str, Any] = {k: v for k, v in self.reading.items() if k != "descriptor"}
        if "header" in given:
            given["header"] = given["header"] == "yes"
        if "header_row" in given:
            given["header_row"] = int(given["header_row"])
        if "missing" in given:
            given["missing"] = listed_markers(given["missing"])
        return given

    def arguments(self, data: Path, descriptor: Path | None) -> list[str]:
        """The command line. A user's text only ever follows an `=`, so it stays a value."""
        flags = [f"--output={RESULTS}"]
        for name, value in self.reading.items():
            if name == "header":
                flags.append("--header" if value == "yes" else "--no-header")
            elif name != "descriptor":
                flags.append(f"--{name.replace('_', '-')}={value}")
        if self.command == "predict":
            return ["predict", MODEL, str(data), *flags]
        flags = ["--r-output", *["--xlsx"] * self.xlsx, *flags]
        if self.command == "report":
            kept = ("compare", "weights")
            flags += [f"--{use}={name}" for name, use in self.columns.items() if use in kept]
            if self.options.get("clusters", "").isdecimal():
                flags.append(f"--clusters={self.options['clusters']}")
            return ["report", MODEL, str(data), *flags]
        flags += [f"--descriptor={descriptor}"] if descriptor else []
        flags += [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]
        flags += [
            f"--{use}={name}" if use in ROLES else f"--family={name}={use}"
            for name, use in self.columns.items()
        ]
        flags += [f"--column-weight={name}={times}" for name, times in self.column_weights.items()]
        return ["fit", str(data), *flags]
