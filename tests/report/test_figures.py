import io
import pickle
from itertools import combinations

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from scipy import stats

import mixtura
from mixtura import InputError
from mixtura.report.distributions import masses
from mixtura.report.drawing import labels
from mixtura.report.figures import KINDS
from mixtura.report.palette import colour

pytestmark = pytest.mark.filterwarnings("error")


def parameter(model, column, name):
    return model.parameters_.filter(column=column, parameter=name)["value"].to_numpy()


def points_of(ax, cluster):
    (line,) = (
        line
        for line in ax.lines
        if line.get_linestyle() == "None" and to_hex(line.get_color()) == colour(cluster).lower()
        if line.get_markeredgewidth() == 0
    )
    return line.get_xydata()


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_names_draw_without_warning_overlap_or_loss(awkward, kind):
    axes = np.ravel(awkward.plot(kind))
    figure = axes[0].figure
    figure.savefig(io.BytesIO(), format="png", dpi=figure.dpi)
    page = figure.bbox.padded(1)
    for ax in axes:
        assert ax.has_data() or kind == "alternatives"
        assert all(page.contains(*corner) for corner in ax.get_tightbbox().corners())
        boxes = [tick.get_window_extent() for tick in ax.get_yticklabels() if tick.get_text()]
        assert not any(a.padded(-1).overlaps(b.padded(-1)) for a, b in combinations(boxes, 2))


def test_the_key_keeps_every_name_and_tells_them_apart(awkward):
    texts = [text.get_text() for text in awkward.plot().get_legend().get_texts()]
    assert all(str(k) in texts[k] for k in range(9))
    assert labels(["a" * 40 + "x" + "a" * 40, "a" * 40 + "y" + "a" * 40], 12) == [
        "…aaaaaaaaxa…",
        "…aaaaaaaaya…",
    ]


def test_plot_uses_the_given_axes_and_changes_no_setting(species):
    figure, axes = pyplot.subplots(1, 3)
    before = dict(matplotlib.rcParams)
    assert species.plot("criterion", ax=axes[0]) is axes[0]
    assert list(species.plot("columns", ax=axes[1:])) == list(axes[1:])
    assert dict(matplotlib.rcParams) == before
    assert pyplot.get_fignums() == [figure.number]


def test_two_columns_show_each_row_in_its_colour_within_the_models_ellipse():
    X = mixtura.make_mixture(300, 3, 2)[0]
    model = mixtura.Mixture(2, covariance="VVV", families="gaussian").fit(X)
    ax, fitted = model.plot("clusters", columns=[2, 0]), model.fitted_.model.parameters[0]
    outlines = [line.get_xydata() for line in ax.lines if line.get_linestyle() == "-"]
    for k, outline in enumerate(outlines):
        assert points_of(ax, k) == pytest.approx(X[model.labels_ == k][:, [2, 0]])
        offsets = outline - fitted.means[k, [2, 0]]
        precision = np.linalg.inv(fitted.covariances[k][np.ix_([2, 0], [2, 0])])
        squares = np.einsum("ni,ij,nj->n", offsets, precision, offsets)
        assert squares == pytest.approx(stats.chi2(2).ppf(0.95))
    assert len(outlines) == 2


def test_uncertain_rows_are_ringed():
    X = mixtura.make_mixture(300, separation=2.5)[0]
    model = mixtura.Mixture(3, covariance="VVV", n_init=2).fit(X)
    (rings,) = (line for line in model.plot().lines if "sure" in line.get_label())
    assert rings.get_xydata() == pytest.approx(X[model.predict_proba(X).max(axis=1) < 0.8])


def test_the_fitted_line_is_the_distributions_mass_in_a_bar():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"n": rng.poisson(4, 200), "x": rng.lognormal(size=200)})
    model = mixtura.Mixture(1, families={"n": "poisson", "x": "lognormal"}).fit(table)
    fitted, centres = model.fitted_.model, np.arange(-2.0, 7)
    laws = {
        "n": stats.poisson(parameter(model, "n", "mean")),
        "x": stats.lognorm(parameter(model, "x", "log_sd"), scale=parameter(model, "x", "median")),
    }
    for column in fitted.columns:
        expected = laws[column.name].cdf(centres + 1.5) - laws[column.name].cdf(centres - 1.5)
        assert masses(fitted, column, centres, 3)[0] == pytest.approx(expected, abs=1e-9)


def test_the_criterion_has_a_line_for_each_structure(species):
    lines = {line.get_label(): line.get_xydata() for line in species.plot("criterion").lines}
    for each in species.candidates_.drop_nulls("icl").to_dicts():
        drawn = dict(lines[each["covariance"]].tolist())
        assert drawn[each["n_clusters"]] == pytest.approx(each["icl"] - species.icl_)
    assert lines["chosen"].tolist() == [[species.n_clusters_, 0]]


def test_curves_show_each_clusters_rows_and_mean(curves):
    ax = curves.plot("columns", columns="growth")
    assert [len(each.get_segments()) for each in ax.collections] == [15, 15]
    ends = sorted(line.get_ydata()[-1] for line in ax.lines if line.get_color() != "white")
    assert ends == pytest.approx([-19, 19], abs=1)


def test_a_long_table_is_sampled_but_keeps_its_small_cluster():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(size=(40_000, 2)), rng.normal(7, 1, (25, 2))])
    start = (np.arange(len(X)) >= 40_000).astype(int)
    ax = mixtura.Mixture(covariance="EII", families="gaussian", init=start).fit(X).plot()
    assert 1500 < len(points_of(ax, 0)) < 2500
    assert len(points_of(ax, 1)) == 25


def test_an_outlier_does_not_flatten_a_figure(shared):
    model = mixtura.Mixture(3, covariance="VVI", ignore="truth").fit(shared / "cases/outlier.csv")
    assert model.plot("columns", columns="a").get_xlim()[1] < 100
    assert model.plot("clusters", columns=["a", "b"]).get_xlim()[1] < 100


def test_spikes_do_not_flatten_the_courses():
    t, y = np.tile(np.arange(8), 100), np.random.default_rng(0).lognormal(0, 1.5, 800)
    rows = {"id": np.arange(100).repeat(8), "t": t, "y": y}
    model = mixtura.Mixture(1, subject="id", time="t").fit(rows)
    bottom, top = model.plot("columns", columns="y").get_ylim()
    assert -1 < bottom < 0 and np.quantile(y, 0.9) < top < y.max() / 3


def test_a_figure_with_nothing_to_show_says_why():
    model = mixtura.Mixture(1).fit(mixtura.make_mixture(50, 1, 1)[0])
    assert "single cluster" in model.plot("importance").texts[0].get_text()
    assert "no filled cell" in model.plot("imputed").texts[0].get_text()
    assert model.plot("clusters").get_xlabel() == "x0"


def test_a_model_without_its_rows_needs_a_table(species, penguins):
    restored = pickle.loads(pickle.dumps(species))
    assert restored.plot("convergence").lines[0].get_ydata() == pytest.approx(species.history_)
    with pytest.raises(InputError, match="Pass the table"):
        restored.plot("profile")
    assert restored.plot("profile", penguins).has_data()


@pytest.mark.parametrize(
    ("kind", "columns", "complaint"),
    [
        ("pie", None, "Choose from clusters"),
        ("clusters", ["island", "body_mass_g"], "two different columns"),
        ("clusters", "body_mass_g", "two different columns"),
        ("columns", "sex", r"not in the model \(ignored\)"),
        ("columns", "islnd", "Did you mean"),
        ("imputed", "island", "no filled cell"),
        ("criterion", "island", "shows no columns"),
    ],
)
def test_a_bad_request_is_explained_and_opens_no_figure(species, kind, columns, complaint):
    with pytest.raises(InputError, match=complaint):
        species.plot(kind, columns=columns)
    assert not pyplot.get_fignums()
