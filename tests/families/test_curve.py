from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from driving import (
    blocks_for,
    blurred,
    conditional,
    fit,
    log_densities,
    model_of,
    never_falls,
    table_of,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from mixtura import Mixture
from mixtura.analysis.agreement import adjusted_rand
from mixtura.errors import InputError
from mixtura.families.curve.column import Curve

LINES = "segments=2,coefficients=2"
#: For each cluster and segment: the intercept, the slope and the residual's standard deviation.
SEGMENTS = np.array([[[1, 0.5, 0.2], [9, -0.4, 0.5]], [[6, -0.5, 0.3], [-2, 0.2, 0.2]]])


def spell(times, values):
    return ",".join(f"{t}:{v}" for t, v in zip(times.tolist(), values.tolist(), strict=True))


def planted(n, rng, boundaries=(3, 6), length=(20, 40), sharpness=4):
    labels, cells = rng.integers(2, size=n), []
    for k in labels:
        times = np.sort(rng.uniform(0, 10, rng.integers(*length)))
        second = rng.random(len(times)) < special.expit(sharpness * (times - boundaries[k]))
        intercept, slope, sd = SEGMENTS[k, second.astype(int)].T
        cells.append(spell(times, rng.normal(intercept + slope * times, sd)))
    return cells, labels


def described(model):
    """Each parameter on the data's own time, (K, S)."""
    entries = list(model.describe())
    names = {entry.parameter for entry in entries}
    return {n: np.column_stack([e.values for e in entries if e.parameter == n]) for n in names}


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4))
def test_the_density_is_that_of_the_described_parameters(seed, segments, coefficients):
    rng = np.random.default_rng(seed)
    grids = [np.sort(rng.uniform(2, 7, n)) for n in (1, 8, 13, 1700)]
    curves = [(times, rng.normal(size=len(times))) for times in grids for _ in range(2)]
    cells = [spell(*curve) for curve in curves]
    blocks = blocks_for(Curve, cells, f"nSub: {segments}, nCoeff: {coefficients}")
    start = blocks[0].initial(2)
    noise = {
        name: array * rng.uniform(0.5, 2, array.shape) for name, array in start.arrays().items()
    }
    noise["polynomials"] = rng.normal(size=start.polynomials.shape)
    model = model_of(blocks, replace(start, **noise))
    fitted = {name: values[:, :, None] for name, values in described(model).items()}
    expected = []
    for times, values in curves:
        gates = special.log_softmax(
            fitted["logit_intercept"] + fitted["logit_slope"] * times, axis=1
        )
        means = sum(fitted[f"coefficient_{j}"] * times**j for j in range(coefficients))
        points = special.logsumexp(
            gates + stats.norm.logpdf(values, means, fitted["residual_sd"]), 1
        )
        expected.append(special.logsumexp(points.sum(axis=1), b=0.5))
    np.testing.assert_allclose(log_densities(model, [*cells, None]), [*expected, 0], 1e-9, 1e-12)


def test_one_segment_is_least_squares():
    rng = np.random.default_rng(0)
    times, values = np.sort(rng.uniform(0, 5, (2, 6, 9)))
    result = fit(Curve, list(map(spell, times, values, strict=False)), settings="segments=1")
    fitted = described(result.model)
    found = [fitted[f"coefficient_{j}"].item() for j in (2, 1, 0)]
    np.testing.assert_allclose(found, np.polyfit(times.ravel(), values.ravel(), 2))


@pytest.mark.parametrize("algorithm", ["em", "cem", "sem", "caem"])
@pytest.mark.parametrize("boundaries", [(3, 6), (7, 7)])
def test_planted_parameters_are_recovered(algorithm, boundaries):
    rng, shared = np.random.default_rng(1), boundaries[0] == boundaries[1]
    cells, labels = planted(400, rng, boundaries)
    cells[::50] = [None] * 8
    settings = f"{LINES},shared={shared}"
    result = fit(
        Curve, cells, blurred(labels, rng), settings=settings, algorithm=algorithm, max_iter=60
    )
    fitted = described(result.model)
    np.testing.assert_allclose(fitted["coefficient_0"], SEGMENTS[:, :, 0], atol=0.25)
    np.testing.assert_allclose(fitted["coefficient_1"], SEGMENTS[:, :, 1], atol=0.03)
    np.testing.assert_allclose(fitted["residual_sd"], SEGMENTS[:, :, 2], rtol=0.06)
    slopes = fitted["logit_slope"][:, 1]
    np.testing.assert_allclose(-fitted["logit_intercept"][:, 1] / slopes, boundaries, atol=0.1)
    np.testing.assert_allclose(slopes, 4, rtol=0.15)
    assert (slopes[0] == slopes[1]) == shared
    assert result.model.n_parameters == 17 - 2 * shared


@given(st.integers(0, 1000), st.sampled_from([0.5, 4, 1e5]), st.integers(2, 4), st.booleans())
def test_em_never_loses_likelihood(seed, sharpness, segments, shared):
    rng = np.random.default_rng(seed)
    cells, _ = planted(20, rng, sharpness=sharpness)
    settings = f"segments={segments},shared={shared}"
    result = fit(Curve, cells, np.arange(20) % 3, settings=settings, max_iter=80, tol=0)
    assert never_falls(result.history)


def test_a_weight_counts_as_repeated_rows_over_several_tiles():
    rng = np.random.default_rng(2)
    (cells, labels), counts = planted(20, rng, length=(8, 12)), rng.integers(300, 400, 20)
    options = {"settings": LINES, "max_iter": 10, "tol": 0}
    weighted = fit(Curve, cells, labels, weights=counts.astype(float), **options)
    repeated = fit(Curve, np.repeat(cells, counts).tolist(), labels.repeat(counts), **options)
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


def test_groups_are_found_in_any_units():
    rng = np.random.default_rng(3)
    labels, hours = np.arange(45) % 3, np.arange(24.0)
    values = np.sin(hours / 4 + labels[:, None]) + rng.normal(0, 0.3, (45, 24))
    plain, scaled = (
        Mixture(range(2, 5), n_init=3).fit(pl.DataFrame({"x": [spell(times, row) for row in rows]}))
        for times, rows in ((hours, values), (1.7e9 + 3600 * hours, 1e6 + 100 * values))
    )
    assert adjusted_rand(labels, plain.labels_) == adjusted_rand(labels, scaled.labels_) == 1
    shift = values.size * np.log(100)
    assert scaled.log_likelihood_ + shift == pytest.approx(plain.log_likelihood_, abs=0.01)


def test_flat_stretches_keep_a_finite_likelihood():
    times = np.arange(30)
    cells = [spell(times, np.maximum(times - 15, 0) * (1 + i % 2)) for i in range(10)]
    result = fit(Curve, cells, np.arange(10) % 2, accelerate=True)
    assert -100 < result.log_likelihood <= 0


def test_a_missing_curve_is_filled_and_drawn_from_its_cluster():
    rng = np.random.default_rng(4)
    cells, labels = planted(200, rng)
    model = fit(Curve, cells, labels, settings=LINES).model
    column, law = model.columns[0], conditional(model, [cells[0], *[None] * 2000])
    times = np.array(column.grid)
    second = special.expit(4 * (times - 6))
    truth = (1 - second) * (6 - 0.5 * times) + second * (0.2 * times - 2)
    estimate = law.estimate(np.tile([0.3, 0.7], (2000, 1)), 0.9)
    filled = column.read(table_of(estimate.values[:1]))[0].points[0]
    np.testing.assert_allclose(filled, [times, truth], atol=0.2)
    drawn = law.draw(np.ones(2000, dtype=int), rng)
    reread = column.read(table_of([drawn.levels[code] for code in drawn.codes]))[0]
    points = [reread.points[code] for code in reread.codes]
    np.testing.assert_array_equal(points[1:], [drawn.points[code] for code in drawn.codes[1:]])
    np.testing.assert_allclose(np.mean(points[1:], axis=0), filled, atol=0.15)
    paths = model.blocks[0].paths(model.parameters[0], 0, law.cells)
    assert [spell(*row) for row in paths.rows[:2]] == [cells[0], ""]
    np.testing.assert_allclose(np.interp(times, paths.times, paths.means[1]), filled[1], atol=0.01)


@pytest.mark.parametrize(
    "cell", ["1: 2.5, 2: -1, 4: 300,", "4:3e2;1:2.5;2:-1", "1:2.5,2:-1,3:?,4:+300,5:NA,6:"]
)
def test_notations_mean_the_same(cell):
    table = table_of([cell])
    cells, outside = Curve.learn(table, "x", None, "").read(table)
    np.testing.assert_array_equal(cells.points[0], [[1, 2, 4], [2.5, -1, 300]])
    assert not len(outside)


@pytest.mark.parametrize(
    ("cells", "curves"),
    [
        (["0:1,1:3,2:2", "0:2,1:2,2:5"], True),
        (["0:12,1:15,2:19,3:22,4:31,5:17", "0:11,1:13,2:21,3:25,4:30,5:14"], True),
        (["10:30", "11:45"], False),
        (["10:30,11:45,14:15", "8:15,12:30,17:20"], False),
        (["06:00,07:10,08:20,09:30,10:40,11:50", "06:05,07:15,08:25,09:35,10:45,11:55"], False),
        (["6:4,3:6,7:5", "6:1,6:2,6:0"], False),
        (["a:1,b:2,c:3", "a:2,b:1,c:0"], False),
    ],
)
def test_curves_are_told_from_other_lists(cells, curves):
    assert Curve.suits(table_of(cells * 10), "x") == curves


@pytest.mark.parametrize(
    "typo", ["1:2,2:3.1.4", "1:2,3", "1:2,2:3:4", "1:2,,3:1", "1:inf,2:1", "x"]
)
def test_a_typo_is_refused_with_its_place(typo):
    cells, _ = planted(12, np.random.default_rng(5))
    cells[6] = typo
    with pytest.raises(InputError, match=r"row 7.*is not a curve"):
        Mixture(1).fit(pl.DataFrame({"x": cells}))


@pytest.mark.parametrize(
    "settings",
    ["segments=4,coefficients=1,shared=true", "nSub: 4, nCoeff: 1, model: Func_SharedAlpha_CS"],
)
def test_settings_have_two_spellings(settings):
    column = blocks_for(Curve, ["1:2,2:3"], settings)[0].columns[0]
    assert (column.segments, column.coefficients, column.shared) == (4, 1, True)


@pytest.mark.parametrize("setting", ["degree=2", "segments=0", "nCoeff: 7", "shared=maybe", "3"])
def test_other_settings_are_refused(setting):
    with pytest.raises(InputError, match=f'"{setting}" is not a setting of a curve'):
        blocks_for(Curve, ["1:2,2:3"], setting)
