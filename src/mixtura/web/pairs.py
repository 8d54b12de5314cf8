"""Two finished runs side by side."""

import csv
import filecmp
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mixtura.web import job
from mixtura.web.labels import CHOICES, LABELS, family_name
from mixtura.web.models import Run

_MOST_CLUSTERS = 40


def settings(run: Run) -> list[tuple[str, str]]:
    """What was chosen for a run, in the pages' words."""
    choices = run.choices_for_fit()
    chosen = [
        (LABELS[name], CHOICES.get(name, {}).get(value, value))
        for name, value in (choices["options"] | run.reading).items()
    ]
    chosen += [(f"Weight of {name}", times) for name, times in choices["column_weights"].items()]
    by_use: dict[str, list[str]] = {}
    for name, use in choices["columns"].items():
        by_use.setdefault(job.ROLES.get(use) or family_name(use), []).append(name)
    return chosen + [(use, ", ".join(names)) for use, names in by_use.items()]


def crossed(one: Run, other: Run) -> dict[str, Any] | None:
    """The rows in each pair of clusters, if both runs are of the same file."""
    first, second = (run.overview or {} for run in (one, other))
    few = max(len(first["clusters"]), len(second["clusters"])) <= _MOST_CLUSTERS
    same = filecmp.cmp(one.folder / job.UPLOAD, other.folder / job.UPLOAD, shallow=False)
    if not (few and same and first["n_rows"] == second["n_rows"]):
        return None
    counts = Counter(zip(_labels(one), _labels(other), strict=True))
    rows = [
        (cluster, [counts[k, m] for m in range(len(second["clusters"]))])
        for k, cluster in enumerate(first["clusters"])
    ]
    return {"columns": second["clusters"], "rows": rows}


def _labels(run: Run) -> Iterator[int | None]:
    names = [cluster["name"] for cluster in (run.overview or {})["clusters"]]
    # A name that a spreadsheet would take for a formula is written behind an apostrophe.
    places = {guard + name: k for guard in ("'", "") for k, name in enumerate(names)}
    with (run.folder / job.RESULTS / "clusters.csv").open(encoding="utf-8", newline="") as file:
        yield from (places.get(row["cluster"]) for row in csv.DictReader(file))
