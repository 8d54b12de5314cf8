"""What a survey researcher reports, against poLCA, StepMix and planted truth."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from scipy.stats import norm
from surveys import ITEMS, covered, scored, survey

from mixtura import InputError, Mixture, load
from mixtura.analysis.agreement import adjusted_rand

NOT_ITEMS = {"GPA", "VOTE3", "AGE", "EDUC", "GENDER", "PARTY"}


@pytest.mark.parametrize("index", range(13))
def test_polcas_fits(shared, index):
    fit = json.loads((shared / "reference/polca.json").read_text())["fits"][index]
    frame, covariate = pl.read_csv(shared / f"data/{fit['data']}.csv"), fit["covariate"]
    frame = frame.drop(NOT_ITEMS - {covariate}, strict=False)
    frame = frame.drop_nulls() if fit["incomplete_rows_dropped"] else frame
    model = Mixture(fit["classes"], families="categorical").fit(frame, covariates=covariate)
    (line,) = model.fit_table_.to_dicts()
    assert line["log_likelihood"] == pytest.approx(fit["log_likelihood"], abs=0.01)
    assert line["n_parameters"] == fit["n_parameters"]
    assert model.proportions_ == pytest.approx(fit["shares"], abs=0.002)
    for name in {"entropy", "g2"} & fit.keys():
        assert line[name] == pytest.approx(fit[name], abs=0.005)
    if "df" in fit and fit["data"] != "carcinoma":
        assert line["df"] == fit["df"]
    if covariate:
        slopes, intercepts = (model.coefficients_.filter(term=t) for t in (covariate, "intercept"))
        assert slopes["estimate"].to_list() == pytest.approx(fit["slopes"], abs=0.01)
        assert intercepts["estimate"].to_list() == pytest.approx(fit["intercepts"], abs=0.02)
        assert slopes["se"].to_list() == pytest.approx(fit["slope_errors"], rel=0.25)


def test_stepmixs_corrected_means(shared):
    frame = pl.read_csv(shared / "data/cheating.csv").drop_nulls()
    found = Mixture(2, families="categorical", ignore="GPA").fit(frame).compare("GPA")
    assert found["estimate"].to_list() == pytest.approx([2.4625, 1.6258], abs=0.02)
    assert found["p_value"][0] < 0.01


@pytest.mark.parametrize("name", ["gss82", "values", "cheating", "carcinoma"])
def test_textbook_tables_have_classes(shared, name):
    model = Mixture().fit(pl.read_csv(shared / f"data/{name}.csv").drop("GPA", strict=False))
    assert model.n_clusters_ in (2, 3)
    if name == "carcinoma":
        assert model.fit_table_.filter(n_clusters=4)["log_likelihood"][0] == pytest.approx(
            -289.286, abs=0.01
        )


@pytest.mark.parametrize(
    ("name", "count", "least"),
    [("likert_no_groups", 1, 1), ("heaped_scale", 3, 0.85), ("survey_weights", 3, 0.9)],
)
def test_reported_surveys(shared, name, count, least):
    frame = pl.read_csv(shared / f"reported/{name}.csv")
    model = Mixture().fit(
        frame.drop("truth", "wt", strict=False), sample_weight=frame.get_column("wt", default=None)
    )
    assert model.n_clusters_ == count and adjusted_rand(frame["truth"], model.labels_) >= least
    assert any("trait" in notice for notice in model.notices_) == (count == 1)


def test_classes_whose_items_also_share_a_trait():
    frame, truth = scored(0, 600, 0.8)
    model = Mixture(range(1, 6)).fit(frame)
    assert model.n_clusters_ == 3 and adjusted_rand(truth, model.labels_) > 0.9


@pytest.mark.parametrize("weighted", [False, True])
def test_errors_are_those_of_a_direct_maximisation(weighted):
    frame = survey(0, 400, weighted)
    answers, x = (frame[ITEMS] == "yes").to_numpy(), frame["x"].to_numpy()
    weights = frame["weight"].to_numpy() / frame["weight"].mean()

    def rows(theta):
        chances, prior = expit(theta[2:].reshape(2, 6)), expit(theta[0] + theta[1] * x)
        given = np.where(answers[:, None], chances, 1 - chances).prod(axis=2)
        return np.log((1 - prior) * given[:, 0] + prior * given[:, 1])

    def scores(theta):
        return np.array([(rows(theta + h) - rows(theta - h)) / 2e-4 for h in 1e-4 * np.eye(14)])

    best = minimize(lambda t: -weights @ rows(t), np.r_[0, 0, logit([0.25] * 6 + [0.75] * 6)]).x
    inverse = np.linalg.inv(
        [(scores(best - h) - scores(best + h)) @ weights / 2e-4 for h in 1e-4 * np.eye(14)]
    )
    influences = inverse @ scores(best) * weights
    expected = np.sqrt(np.diag(influences @ influences.T if weighted else inverse))[:2]
    model = Mixture(2).fit(
        frame[[*ITEMS, "x"]], covariates="x", sample_weight=weights if weighted else None
    )
    assert model.coefficients_["estimate"].to_numpy() == pytest.approx(best[:2], abs=0.003)
    assert model.coefficients_["se"].to_numpy() == pytest.approx(expected, rel=0.02)


def test_errors_do_not_depend_on_the_threads():
    frame = survey(0, 400, False).select(*ITEMS, "x")
    alone, shared = (Mixture(3, n_jobs=n).fit(frame, covariates="x").coefficients_ for n in (1, 3))
    assert alone["se"].min() > 0
    assert alone.equals(shared)


def test_intervals_mostly_cover():
    """benchmarks/latent_classes.py measures this on 200 tables."""
    assert np.mean([covered(seed, seed % 2 == 1) for seed in range(12)]) > 0.85


def test_levels_and_holes_in_covariates_and_a_saved_model(tmp_path):
    frame = survey(1).select(
        *ITEMS, pl.col("x").bin_intervals([-0.5, 0.5], labels=["low", "medium", "high"]).cast(str)
    )
    frame = frame.with_columns(frame["x"].scatter([0, 1], None))
    model = Mixture(2).fit(frame, covariates=["x"])
    assert model.coefficients_["term"].to_list() == ["intercept", "x=medium", "x=high"]
    assert 0 > model.coefficients_["estimate"][1] > model.coefficients_["estimate"][2]
    assert len(model.labels_) == frame.height and any(
        "missing in 2 rows" in n for n in model.notices_
    )
    model.save(tmp_path / "model.json")
    saved = load(tmp_path / "model.json")
    np.testing.assert_allclose(saved.predict_proba(frame), model.predict_proba(None))
    assert saved.coefficients_.equals(model.coefficients_)
    with pytest.raises(InputError, match='no column "x"'):
        saved.predict(frame.drop("x"))


def test_perfect_separation_is_said_and_stays_finite():
    model = Mixture(2).fit(survey(2).select(*ITEMS, "truth"), covariates="truth")
    assert np.isfinite(model.coefficients_["estimate", "se"].to_numpy()).all()
    assert any(notice.startswith("Perfect separation") for notice in model.notices_)


def test_covariates_that_repeat_each_other_are_refused():
    with pytest.raises(InputError, match='"twice" follows from'):
        Mixture(2).fit(
            survey(3).select(*ITEMS, "x", twice=2 * pl.col("x")), covariates=["x", "twice"]
        )


def test_the_residual_is_pearsons_and_finds_a_dependent_pair():
    frame = survey(4).select(ITEMS)
    frame = frame.with_columns(
        q5=pl.when(pl.int_range(pl.len()) % 3 == 0).then("q4").otherwise("q5")
    )
    model = Mixture(2, families="categorical").fit(frame)
    column, other, residual = model.local_dependence().row(0)
    a, b = (
        model.parameters_.filter(column=name)["value"].to_numpy().reshape(2, 2)
        for name in ("q4", "q5")
    )
    expected = frame.height * a * model.proportions_ @ b.T
    observed = frame.group_by("q4", "q5").len().sort("q4", "q5")["len"].to_numpy().reshape(2, 2)
    assert (column, other) == ("q4", "q5")
    assert residual == pytest.approx(((observed - expected) ** 2 / expected).sum(), rel=1e-3)
    assert "q4 and q5" in model.report()


def test_too_many_parameters_are_pointed_out():
    model = Mixture(3).fit(survey(5).select(ITEMS[:3]))
    assert model.fit_table_["df"][0] == -4 and any("4 parameters more" in n for n in model.notices_)


def test_the_kind_of_weight():
    frame = survey(6, 300).select(ITEMS)
    plain, sampling, counts, told = (
        Mixture(2, weight_kind=kind).fit(frame, sample_weight=weight)
        for weight, kind in ((None, "auto"), (2.5, "auto"), (2, "auto"), (2, "sampling"))
    )
    assert sampling.bic_ == pytest.approx(plain.bic_) == pytest.approx(told.bic_)
    assert counts.log_likelihood_ == pytest.approx(2 * plain.log_likelihood_)
    assert "sampling weights" in sampling.notices_[0] and "count rows" in counts.notices_[0]


def test_the_command_line_writes_the_tables_of_a_paper(run):
    survey(7).drop("weight").write_csv("survey.csv")
    printed = run("fit survey.csv -k 1-3 --covariates x --compare y --compare truth -o out")
    assert "y is highest in cluster 1" in printed
    compared = pl.read_csv("out/comparisons.csv")
    assert compared.columns == ["column", "level", "cluster", "estimate", "lower", "upper"]
    assert compared["column"].unique(maintain_order=True).to_list() == ["y", "truth"]
    odds = pl.read_csv("out/coefficients.csv")
    assert odds.columns[:4] == ["cluster", "term", "estimate", "se"]
    wald = norm(odds["estimate"].to_numpy(), odds["se"].to_numpy())
    limits = odds.select("lower", "odds_ratio", "upper").to_numpy().T
    assert np.log(limits) == pytest.approx(wald.ppf([[0.025], [0.5], [0.975]]))
    assert odds["p_value"].to_numpy() == pytest.approx(2 * np.minimum(wald.cdf(0), wald.sf(0)))
    assert pl.read_csv("out/fit_table.csv")["n_clusters"].to_list() == [1, 2, 3]
    assert "is given 2 times" in run("fit survey.csv -k 2 -k 3", status=2)
