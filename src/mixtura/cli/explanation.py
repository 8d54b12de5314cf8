"""What `fit` prints of its clusters, and the analyses that it runs on request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.profiles import LEADING_TRAITS
from mixtura.cli.console import say, show_table
from mixtura.cli.fit_options import INTERVALS_FILE
from mixtura.result.fitted import Result
from mixtura.table import write_csv

_MOST_COLUMNS, _MOST_CLUSTERS, _BAR = 8, 20, 20


def show_explanation(explanation: Explanation, cluster_names: Sequence[Any]) -> None:
    """Print the profiles and the columns that matter most. A single cluster has neither."""
    if len(cluster_names) == 1:
        return
    rows = []
    shown = cluster_names[:_MOST_CLUSTERS]
    for name, traits in zip(shown, explanation.profiles.traits, strict=False):
        texts = [trait.text for trait in traits[:LEADING_TRAITS]] or ["much like the whole table"]
        rows += [(name, texts[0]), *(("", text) for text in texts[1:])]
    cut = f" of the first {_MOST_CLUSTERS} clusters" * (len(cluster_names) > _MOST_CLUSTERS)
    show_table(f"Profiles{cut}", ("", ""), rows, left=(0, 1))
    powers = [(explanation.columns[j], explanation.column_power[j]) for j in explanation.ranking]
    show_table(
        f"Columns that matter most (1: enough alone; {explanation.baseline_power:.2f}: no help)",
        ("", "", ""),
        ((name, f"{p:.2f}", "#" * round(_BAR * p)) for name, p in powers[:_MOST_COLUMNS]),
        left=(0, 2),
    )
    say()
    say(f"By the model's own account, {explanation.uncertainty:.1%} of rows belong elsewhere.")


@dataclass(frozen=True)
class Checks:
    """The resamples asked for by --intervals, --stability and --test-k."""

    intervals: int | None = None
    stability: int | None = None
    test_k: int | None = None
    seed: int = 0

    def run(self, fitted: Result, stage: Path, threads: int) -> dict[str, Any]:
        """Write any intervals into `stage`, and return the entries for summary.json."""
        if not (self.intervals or self.stability or self.test_k):
            return {}
        from mixtura.analysis.intervals import parameter_intervals
        from mixtura.analysis.ratio import ratio_test
        from mixtura.analysis.stability import stability

        entries, common = {}, {"seed": self.seed, "threads": threads}
        # The test comes first, since it is the one that some models refuse.
        if self.test_k:
            entries["likelihood_ratio_test"] = ratio_test(fitted, self.test_k, **common).record()
        if self.stability:
            entries["stability"] = stability(fitted, self.stability, **common).record()
        if self.intervals:
            table = parameter_intervals(fitted, self.intervals, 0.95, **common)
            write_csv(table, stage / INTERVALS_FILE)
            entries["parameter_intervals"] = {"level": 0.95, "n_resamples": self.intervals}
        return entries


def show_checks(document: Mapping[str, Any], cluster_names: Sequence[Any]) -> None:
    if found := document.get("stability"):
        kinds = "resamples", "starts"
        labels = ["all (ARI)", *(f"cluster {name} (Jaccard)" for name in cluster_names)]
        scores = ((found[kind]["ari"], *found[kind]["jaccard"]) for kind in kinds)
        columns = ([f"{score:.2f}" for score in column] for column in scores)
        title = f"Stability over {found['resamples']['n_runs']} runs (1: always the same rows)"
        show_table(title, ("", *kinds), zip(labels, *columns, strict=True))
    if test := document.get("likelihood_ratio_test"):
        count = test["n_clusters"]
        verdict = (
            "fit clearly better" if test["p_value"] <= 0.05 else "fit no better than by chance"
        )
        say()
        say(
            f"{count + 1} clusters {verdict}: likelihood ratio {test['statistic']:.1f} against "
            f"{count}, p = {test['p_value']:.3g} from {test['n_resamples']} drawn tables."
        )
