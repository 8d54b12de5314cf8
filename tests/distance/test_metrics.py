import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

from mixtura.distance.choice import choose_metric
from mixtura.distance.supplied import supplied_distances
from mixtura.errors import InputError
from mixtura.table import as_table, read_table

# More rows than the kernels take at a time.
X = np.random.default_rng(0).normal(size=(600, 4)) * [1, 10, 100, 0.1] + 3


def distances(data, metric="auto", **options):
    return choose_metric(as_table(data), metric, **options).points.condensed()


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "cosine", "correlation", "mahalanobis"]
)
def test_named_metrics_equal_scipys_on_the_numbers_as_given(metric):
    expected = pdist(X, metric.replace("manhattan", "cityblock"))
    points = choose_metric(as_table(X), metric, threads=2).points
    np.testing.assert_allclose(points.condensed(), expected, rtol=1e-10, atol=1e-14)
    np.testing.assert_array_equal(points.square(), squareform(points.condensed()))


@pytest.mark.parametrize("p", [1, 1.5, 2, 3, np.inf])
def test_minkowski(p):
    np.testing.assert_allclose(distances(X, "minkowski", p=p), pdist(X, "minkowski", p=p))


def test_a_high_power_does_not_overflow():
    np.testing.assert_allclose(distances(X, "minkowski", p=1e4), pdist(X, "chebyshev"), rtol=1e-3)


def test_hamming_is_the_share_of_columns_that_differ():
    codes = np.random.default_rng(0).integers(4, size=(50, 6))
    np.testing.assert_allclose(distances(codes / 10, "hamming"), pdist(codes, "hamming"))
    letters = np.array(list("wxyz"))[codes]
    np.testing.assert_allclose(distances(letters, "hamming"), pdist(codes, "hamming"))


def test_gower_equals_daisy(shared, reference):
    table = read_table(shared / "data" / "prostate.csv")
    points = choose_metric(
        table, "gower", categorical=dict.fromkeys(["PF", "HX", "EKG", "BM"], True)
    ).points
    expected = reference["gower"]["first_8_rows"]
    np.testing.assert_allclose(points.square()[:8, :8], expected, atol=1e-12)


def test_rows_that_share_no_column_are_at_the_mean_distance():
    frame = pd.DataFrame({"a": [0, 1, 4, None], "b": ["u", "v", None, "u"]})
    choice = choose_metric(as_table(frame), "gower")
    known = [(0.25 + 1) / 2, 1, 0, 0.75, 1]
    np.testing.assert_allclose(choice.points.condensed(), [*known, np.mean(known)])
    assert "no observed column in common" in choice.notices[0].worded()


def test_intervals_and_sets():
    frame = {"a": ["[0:4]", "<1", ">11", "6"], "b": ["u", "v", "{u,v}", "v"]}
    choice = choose_metric(as_table(frame))
    np.testing.assert_allclose(choice.points.row(2), [0.9, 1, 0, 0.5])
    assert "Intervals" in choice.notices[0].worded() and "Sets" in choice.notices[1].worded()


@given(st.floats(-80, 80), st.floats(-1e3, 1e3), st.booleans())
def test_auto_ignores_units(exponent, offset, holed):
    data = X[:40].copy()
    data[0, 1] = np.nan if holed else 0
    converted = data.copy()
    converted[:, 0] = (data[:, 0] + offset) * 10**exponent
    np.testing.assert_allclose(distances(converted), distances(data), atol=1e-9)


@pytest.mark.parametrize(
    ("data", "name", "reason"),
    [
        (X, "euclidean", "standardised"),
        ({"a": [1, 2, None], "b": [3, 5, 4]}, "gower", 'missing cells in column "a"'),
        ({"a": [1, 2, 3], "b": ["u", "v", "u"]}, "gower", 'categorical column "b"'),
    ],
)
def test_auto_says_what_it_chose(data, name, reason):
    choice = choose_metric(as_table(data))
    assert choice.metric.name == name
    assert reason in choice.notices[0].worded()


def test_standardising_on_request():
    np.testing.assert_allclose(distances(X, "euclidean", standardize=True), pdist(X, "seuclidean"))
    np.testing.assert_allclose(distances(X, standardize=False), pdist(X))


def test_one_gross_outlier_does_not_shrink_its_column():
    spoiled = np.vstack([X, [99999, 3, 3, 3]])
    np.testing.assert_allclose(squareform(distances(spoiled))[0, 1:-1], distances(X)[:599], 0.01)


def test_mahalanobis_ignores_a_redundant_column():
    with_total = np.column_stack([X, X.sum(axis=1)])
    np.testing.assert_allclose(distances(with_total, "mahalanobis"), pdist(X, "mahalanobis"))


@pytest.mark.parametrize(
    ("data", "metric", "message"),
    [
        ({"a": [1, None, 3]}, "euclidean", 'row 2, column "a".*missing.*gower'),
        ({"a": [1, 2], "b": ["u", "v"]}, "manhattan", 'levels in column "b"'),
        ([[1, 2], [0, 0]], "cosine", "row 2.*all 0"),
        ([[1, 2], [5, 5]], "correlation", "row 2.*all equal"),
        (X[:5], "mahalanobis", "at least 6 rows"),
        ([[1e200], [0.0]], "euclidean", "row 1.*too large"),
    ],
)
def test_undefined_distances_are_refused(data, metric, message):
    with pytest.raises(InputError, match=message):
        distances(data, metric)


MATRIX = np.array([[0, 1.5, 4], [1.5, 0, 2], [4, 2, 0]])


@pytest.mark.parametrize(
    "text",
    [
        ",A,B,C\nA,0,1.5,4\nB,1.5,0,2\nC,4,2,0\n",
        "A,B,C\n0,1.5,4\n1.5,0,2\n4,2,0\n",
        "A,0,1.5,4\nB,1.5,0,2\nC,4,2,0\n",
        "town,C,A,B\nA,4,0,1.5\nB,2,1.5,0\nC,0,4,2\n",
        ",A,B,C\nA,0,,\nB,1.5,0,\nC,4,2,0\n",
        ",A,B,C\nA,,1.5,4\nB,,,2\nC,,,\n",
        ",A,B,C\nA,,,\nB,1.5,,\nC,4,2,\n",
        ";A;B;C\nA;0;1,5;4\nB;1,5;0;2\nC;4;2;0\n",
        '"A" "B" "C"\n"A" 0 1.5 4\n"B" 1.5 0 2\n"C" 4 2 0\n',
    ],
)
def test_a_matrix_as_people_save_it(text, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    space, names = supplied_distances(tmp_path / "d.csv")
    np.testing.assert_array_equal(space.square(), MATRIX)
    assert names == ["A", "B", "C"]


def test_a_matrix_from_python():
    frame = pd.DataFrame(MATRIX, index=list("ABC"), columns=list("ABC"))[["C", "A", "B"]]
    for data in (frame, MATRIX, MATRIX.tolist(), squareform(MATRIX), np.float32(MATRIX)):
        space, names = supplied_distances(data)
        np.testing.assert_array_equal(space.square(), MATRIX)
        assert names == (["A", "B", "C"] if data is frame else None)


@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        ((290, 3), 99, "from row 4 to row 291 is .* but 99 the other way"),
        ((2, 2), 1, "row 3 to itself"),
        (([0, 1], [1, 0]), -1, "row 1 to row 2 is -1"),
        (([0, 1], [1, 0]), np.nan, "missing"),
        (([0, 1], [1, 0]), np.inf, "infinite"),
    ],
)
def test_a_faulty_matrix_is_refused(cells, value, message):
    matrix = squareform(pdist(X[:300]))
    matrix[cells] = value
    with pytest.raises(InputError, match=message):
        supplied_distances(matrix)


def test_measurements_are_not_taken_for_a_matrix():
    with pytest.raises(InputError, match="600 rows and 4 columns"):
        supplied_distances(X)


def test_booleans_are_numbers_to_a_metric_that_needs_them():
    np.testing.assert_allclose(distances(X > 3, "manhattan"), pdist(X > 3, "cityblock"))
