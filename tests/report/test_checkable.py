"""Each figure of the report against the user's own file, and what the page must not claim."""

import re
import sys
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import blobs, fit_from
from scipy import stats
from sklearn.metrics import silhouette_score

from mixtura import Mixture
from mixtura.analysis.notation import number_format, share_text
from mixtura.analysis.outcomes import _outcome, _Values
from mixtura.analysis.projection import project
from mixtura.report.page import render
from mixtura.report.results import Assignment
from mixtura.table import as_table

NUMBER = r"-?[\d,.]+%?"


def words(html):
    return " ".join(unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", html)).split())


def assert_rounds_to(text, value):
    digits = text.removesuffix("%").replace(",", "")
    half_a_unit = 0.5 * 10.0 ** -len(digits.partition(".")[2])
    assert abs(float(digits) - value * (100 if "%" in text else 1)) <= half_a_unit * 1.000001, text


def check_cards(folder):
    """Recompute each figure of each card from clustered.csv, and return all that were checked."""
    everyone = pl.read_csv(
        folder / "clustered.csv", null_values=["", " "], infer_schema_length=None
    )
    page, checked = (folder / "report.html").read_text(encoding="utf-8"), []
    cards = re.findall(r"(?s)<article.*?</article>", page)
    assert len(cards) == everyone["cluster"].n_unique()
    for k, card in enumerate(cards):
        for line in map(words, re.findall(r"(?s)<p>.*?</p>|<li>.*?</li>", card)):
            rows = everyone
            if "also leave out" in page and " vs " in line:
                rows = rows.filter(~pl.read_csv(folder / "clusters.csv")["outlier"])
            for text, value in recomputed(line, rows, pl.col("cluster") == k):
                assert_rounds_to(text, value)
                checked.append(line)
    return checked


def quantity(subject):
    name, _, level = subject.partition(" = ")
    return pl.col(name).cast(str) == level if level else pl.col(name)


def recomputed(line, rows, inside):
    cluster = rows.filter(inside)
    if found := re.fullmatch(rf"({NUMBER}) of rows \(({NUMBER}) rows?\)", line):
        return zip(found.groups(), (cluster.height / rows.height, cluster.height), strict=True)
    if found := re.fullmatch(rf"({NUMBER}) of all (\w+)", line):
        return [(found[1], cluster[found[2]].sum() / rows[found[2]].sum())]
    if found := re.fullmatch(rf".* (\w+) \(mostly ({NUMBER}) to ({NUMBER})\)", line):
        ends = np.quantile(cluster[found[1]].drop_nulls(), [0.1, 0.9], method="inverted_cdf")
        return zip(found.groups()[1:], ends, strict=True)
    if found := re.fullmatch(r"(.+) than (in )?a cluster much like it \((.+) vs (.+)\)", line):
        value = quantity(re.sub("^(lower|higher) | more$", "", found[1]))
        means = dict(rows.group_by("cluster").agg(value.mean()).rows())
        here, there = means.pop(cluster["cluster"][0]), float(re.sub("[,%]", "", found[4]))
        scale = 100 if "%" in found[4] else 1
        nearest = min(means.values(), key=lambda mean: abs(scale * mean - there))
        return [(found[3], here), (found[4], nearest)]
    if found := re.fullmatch(rf"({NUMBER}) (.+) \(({NUMBER}) overall\)", line):
        line = f"{found[2]} ({found[1]} vs {found[3]} overall)"
    form = (
        rf"(.+) \(({NUMBER}) vs ({NUMBER}) (overall|elsewhere)(?:; known for (.+) of its rows)?\)"
    )
    subject, here, there, where, known = re.fullmatch(form, line).groups()
    value = quantity(re.sub("^(low|high|mean) ", "", subject))
    others = rows if where == "overall" else rows.filter(~inside)
    means = (part.select(value.mean()).item() for part in (cluster, others))
    share_known = cluster.select(value.is_not_null().mean()).item()
    assert known or share_known >= 0.95
    return [*zip((here, there), means, strict=True), *([(known, share_known)] if known else [])]


def customers(seed):
    """Overlapping groups with holes, a follow-up question, a column of zeros and some codes."""
    rng = np.random.default_rng(seed)
    n, count = int(rng.integers(300, 700)), int(rng.integers(2, 5))
    group = rng.choice(count, n, p=rng.dirichlet(np.full(count, 6)))
    online = rng.random(n) < np.linspace(0.35, 0.95, count)[group]
    television = np.where(rng.random(n) < np.linspace(0.9, 0.1, count)[group], "Yes", "No")
    size = rng.normal(3 * group + 20 * (seed % 2), 1) * 10.0 ** rng.integers(-2, 4)
    frame = pl.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.15 * (seed % 3), np.nan, size),
            "age": rng.normal(40 + 12 * rng.permutation(count)[group], 5),
            "calls": rng.poisson(5 * group),
            "internet": np.where(online, "Yes", "No"),
            "tv": np.where(online, television, "No internet service"),
            "status": np.where(rng.random(n) < 0.1 + 0.1 * group, "Left", "Stayed"),
            "spend": (rng.lognormal(2 + group) * (rng.random(n) < 0.7)).round(2),
            "sex": 1 + (rng.random(n) < 0.3 + 0.1 * group),
        },
        nan_to_null=True,
    )
    if seed % 2:
        frame[0, "age"] = 1e6
    return frame, count


@pytest.mark.parametrize("seed", range(4))
def test_every_share_and_mean_on_the_cards_is_that_of_clustered_csv(run, seed):
    frame, count = customers(seed)
    frame.write_csv("t.csv")
    run(f"fit t.csv -k {count} --covariance diag --criterion bic --compare status,spend,sex -o out")
    checked, text = check_cards(Path("out")), words(Path("out/report.html").read_text())
    for part in ("of all spend", "mean spend", "status = Left", "sex = ", " vs "):
        assert sum(part in line for line in checked) >= count
    assert "status = Stayed" not in text and "mean sex" not in text
    assert not re.search(r"\de[-+]\d", text)
    assert ("also leave out 1 outlier" in text) == (seed % 2 == 1)


def test_telco_counts_the_customers_without_internet(run, shared):
    run(
        f"fit {shared}/data/telco.csv -k 2 --criterion bic --covariance diag --compare Churn -o out"
    )
    assert len(check_cards(Path("out"))) > 12
    assert "in the model’s columns, 5 (0.009%) are" in words(Path("out/report.html").read_text())


def test_a_long_tables_figures_are_not_those_of_a_sample():
    rng, truth = np.random.default_rng(0), np.arange(60_000) % 2
    X = rng.normal(3000 * truth, 1000)[:, None]
    model = fit_from(truth, X)
    for k, (trait,) in enumerate(model.explain().profiles.traits):
        assert_rounds_to(re.search(rf"\(({NUMBER})", trait.text)[1], X[model.labels_ == k].mean())


def test_numbers_look_as_people_write_them():
    table = as_table(pl.DataFrame({"x": [0.0, 3, 80, 900], "year": [1961, 1980, 1999, 2020]}))
    written = list(map(number_format(table, "x"), (1.455e-63, -1e-17, 12.58, 2301.4, 1234567.8)))
    assert written == ["0", "0", "12.6", "2,301", "1,234,568"]
    assert number_format(table, "year")(1987.0) == "1987"
    shares = list(map(share_text, (0, 0.00009, 0.004, 0.46, 0.997, 1)))
    assert shares == ["0%", "0.009%", "0.4%", "46%", "99.7%", "100%"]


def test_a_share_near_one_has_a_narrow_interval():
    answers = _Values(np.ones(258, bool), (np.arange(258) < 124).astype(int), ["no", "yes"])
    assigned, ones = np.eye(2)[np.arange(258) // 129], np.ones(258)
    plain = _outcome("y", answers, assigned, ones, ones, np.ones((1, 1)))
    wilson = stats.binomtest(124, 129).proportion_ci(method="wilson")
    assert (plain.lower[0, 1], plain.upper[0, 1]) == pytest.approx(tuple(wilson))
    # As the correction takes the share to 1 and beyond, its interval must not open up.
    for misplaced in np.linspace(0, 0.06, 200):
        counts = assigned @ np.linalg.inv([[1 - misplaced, misplaced], [misplaced, 1 - misplaced]])
        assert _outcome("y", answers, counts, ones, ones, np.ones((1, 1))).lower[0, 1] > 0.9


def test_a_corrected_mean_stays_within_the_columns_range_and_two_codes_are_not_averaged():
    X, truth = blobs(np.random.default_rng(0), 400, 2, 2, spread=1.5)
    model = fit_from(truth, X)
    found = model.compare(pl.DataFrame({"spend": 50.0 * model.labels_, "sex": 1 + truth}))
    assert found["lower"].min() >= 0 and found["upper"].max() <= 50
    assert found.filter(column="sex")["level"].unique().sort().to_list() == ["1", "2"]


@pytest.fixture(scope="module")
def searched(penguins):
    return Mixture(ignore=["species", "sex", "year"]).fit(penguins)


def test_the_table_of_counts_compares_like_with_like():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, np.pi, 500)
    side = np.arange(500) % 2
    moons = np.c_[np.cos(angles) + side, np.sin(angles) * (1 - 2 * side) + side / 2]
    model = Mixture().fit(moons + rng.normal(0, 0.05, (500, 2)))
    assert model.n_components_ > model.n_clusters_
    table = model.fit_table_
    assert table["covariance"].n_unique() == 1 and table["n_clusters"][:3].to_list() == [1, 2, 3]
    assert (table["n_parameters"].diff() / table["n_clusters"].diff()).drop_nulls().n_unique() == 1
    assert table["log_likelihood"][:3].is_sorted()
    assert table["support"].to_list() == [model.support_.get(k, 0) for k in table["n_clusters"]]
    page, appendix = model.report().split('<details class="appendix">')
    assert "chosen by support" in page and "BIC" not in words(page)
    assert "chosen by support, not by these criteria" in appendix


def test_a_switch_to_one_cluster_does_not_deny_the_groups(searched, species, penguins):
    text = words(searched.with_clusters(1).report())
    assert "1 cluster in 344 rows" in text and "No distinct groups" not in text
    assert f"The search itself chose {searched.n_clusters_}" in text
    text = words(species.with_clusters(2).report())
    assert "The search itself chose 3" in text and "describes the table best" not in text
    call = re.search(r"mixtura\.Mixture\(.*?with_clusters\(2\)", text)[0]
    again = eval(call, {"mixtura": sys.modules["mixtura"], "table": penguins})
    assert (again.labels_ == species.with_clusters(2).labels_).all()


def test_slices_of_wide_noise_are_drawn_together_and_real_groups_apart():
    X, truth = np.random.default_rng(0).normal(size=(60, 500)), np.arange(60) % 3
    slices = Mixture().fit(X).with_clusters(3)
    text = words(slices.report())
    assert "mere slices" in text and "% sure" not in text and "well separated" not in text
    X[:, :30] += 2 * np.eye(3)[truth].repeat(10, axis=1)
    scores = []
    for model in (slices, fit_from(truth, X)):
        reading = model.fitted_.read(None, 1)
        plane = project(model.fitted_, reading, reading.posterior())
        scores.append(silhouette_score(plane.coordinates, model.labels_[plane.rows]))
    assert scores[0] < 0.2 and scores[1] > 0.4


def test_clusters_that_restate_a_column_are_called_that(searched):
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    frame = pl.DataFrame({"plan": np.array(["basic", "full"])[truth], "x": rng.normal(truth, 1)})
    model = fit_from(truth, frame, families={"x": "gaussian"})
    assert 'only restate the column "plan"' in words(model.report())
    assert searched.explain().restated is None
    assert fit_from(truth, rng.normal(9 * truth[:, None], 1, (300, 2))).explain().restated is None


def test_both_counts_of_outliers_are_given_together():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(9 * truth[:, None], 1, (400, 2))
    X[:2] = [[1e5, 0], [0, -1e5]]
    model = Mixture(2, covariance="diag", families="gaussian").fit(X)
    fitted = model.fitted_
    flagged = fitted.outliers(reading := fitted.read(None, 1))
    flagged[2] = True
    rows = Assignment(reading, reading.posterior(), model.labels_, flagged)
    text = words(render(fitted, rows, model.explain()))
    assert "3 rows lie far from every cluster, 2 of them" in text and "2 gross outliers" in text


def test_the_fits_command_outlives_switching_and_renaming(run, penguins, monkeypatch):
    fit, switch = "fit t.csv --ignore species --seed 3 -o a", "report model.json t.csv -k 2 -o b"
    Path("t.csv").write_bytes(penguins.read_bytes())
    lines = fit, switch.replace("model", "a/model"), "rename b 0=Small", "report b/model.json t.csv"
    printed = []
    for line in lines:
        monkeypatch.setattr(sys, "argv", ["mixtura", *line.split()])
        printed.append(run(line))
    assert "which chooses the number. BIC does not" in printed[0]
    for folder in ("b", "mixtura-results"):
        assert f"mixtura {fit}mixtura {switch}" in words(Path(folder, "report.html").read_text())


def test_skewed_amounts_get_a_log_axis():
    rng = np.random.default_rng(0)
    spend = rng.lognormal(3, 1.5, 600)
    frame = pl.DataFrame({"spend": spend, "later": spend[::-1] * (np.arange(600) % 3 > 0)})
    model = Mixture(1, families="gaussian").fit(frame.with_columns(age=rng.normal(40, 5, 600)))
    axes = model.plot("columns", columns=["spend", "later", "age"])
    assert [ax.get_xscale() for ax in axes] == ["log", "symlog", "linear"]
    assert {"0", "10", "100"} <= {tick.get_text() for tick in axes[1].get_xticklabels()}
    ax = model.plot("clusters", columns=["spend", "age"])
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")


def test_many_clusters_are_all_listed():
    X, truth = blobs(np.random.default_rng(0), 600, 2, 25, spread=200)
    page = fit_from(truth, X, "EII").report()
    listed = page.partition("The evidence")[0]
    assert "<article" not in listed and all(f'data-cluster="{k}"' in listed for k in range(25))
