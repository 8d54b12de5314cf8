"""Sparse matrices, from reading to prediction."""

import gzip
import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from large_tables import counts, f1_scores
from scipy import sparse, stats
from scipy.io import mmwrite
from scipy.special import logsumexp
from sklearn.feature_extraction.text import TfidfTransformer
from typer.testing import CliRunner

import mixtura
from mixtura import Hierarchy, InputError, KMeans, Mixture, MixtureClassifier
from mixtura.analysis.agreement import adjusted_rand
from mixtura.cli import app

X, TRUTH = counts(600, 2000, 3, depth=100, marked=80)
NAMES = [f"word{j}" for j in range(2000)]


@pytest.fixture(scope="module")
def model():
    return Mixture().fit(X)


def test_groups_are_found_whatever_the_rows_totals(model):
    assert model.n_clusters_ == 3 and adjusted_rand(model.labels_, TRUTH) > 0.97
    assert model.families_ == {"counts": "multinomial"} and model.n_features_in_ == 2000


def test_densities_equal_scipys(model):
    (column,), (parameters,) = model.fitted_.model.columns, model.fitted_.model.parameters
    rows = X[:20].toarray()[:, list(column.terms)].astype(int)
    by_cluster = [stats.multinomial.logpmf(rows, rows.sum(axis=1), p) for p in parameters.shares]
    expected = logsumexp(np.transpose(by_cluster) + np.log(model.proportions_), axis=1)
    np.testing.assert_allclose(model.score_samples(X[:20]), expected, rtol=1e-6)


def test_em_climbs_its_objective():
    history = Mixture(init=np.arange(600) % 3, max_iter=15).fit(X).history_
    assert len(history) > 3 and (np.diff(history) > -1e-6).all()


def test_every_form_of_the_rows_gets_the_same_labels(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = mixtura.load(tmp_path / "model.json")
    for form in (X.tocoo(), X.tocsc(), sparse.csr_matrix(X), X.todok(), X.astype(int), X.toarray()):
        assert (loaded.predict(form) == model.labels_).all()
    assert loaded.predict(X[[7]]).tolist() == [model.labels_[7]]
    assert adjusted_rand(Mixture().fit(X[::-1]).labels_[::-1], model.labels_) == 1
    with pytest.raises(InputError, match="100 features, but the model is expecting 2000"):
        loaded.predict(X[:, :100])
    with pytest.raises(InputError, match="negative"):
        loaded.predict(-X)


def test_memory_follows_the_cells_that_are_not_zero(model):
    wide = sparse.csr_array((X.data, X.indices * 500, X.indptr), (600, 2**20))
    tracemalloc.start()
    labels = Mixture().fit_predict(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # With its zeros it would take 5 GB.
    assert peak < 2e8 and adjusted_rand(labels, model.labels_) > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_sparse_noise_has_no_clusters(seed):
    assert Mixture().fit(counts(200, 5000, 1, seed=seed)[0]).n_clusters_ == 1
    weights = sparse.random_array((200, 1000), density=0.02, rng=seed)
    assert Mixture().fit(weights).n_clusters_ == 1


def test_one_topic_whose_words_come_in_bursts_is_one_cluster():
    rng, usual = np.random.default_rng(0), 1 / np.arange(1, 501)
    shares = rng.dirichlet(10 * usual / usual.sum(), 400)
    bursty = sparse.csr_array(rng.multinomial(rng.integers(20, 150, 400), shares))
    assert Mixture().fit(bursty).n_clusters_ == 1


@pytest.mark.parametrize("seed", range(3))
def test_one_population_of_overdispersed_counts_is_one_cluster(seed):
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(-3, 1.6, 2000) * rng.lognormal(0, 0.6, (300, 1))
    cells = sparse.csr_array(rng.poisson(rates * rng.exponential(size=rates.shape)))
    assert Mixture().fit(cells).n_clusters_ == 1


@pytest.mark.parametrize("weighted", [False, True])
def test_a_long_tail_of_rare_terms_hides_no_groups(weighted):
    X, truth = counts(2000, 1000, 4, depth=25, marked=60)
    X = sparse.hstack([X, sparse.random_array((2000, 6000), density=3e-4, rng=0)]).tocsr().sign()
    X = TfidfTransformer().fit_transform(X) if weighted else X
    assert adjusted_rand(Mixture(4).fit_predict(X), truth) > 0.8


@pytest.mark.parametrize("scale", [np.positive, np.log1p, lambda x: np.log2(1 + x)])
def test_normalised_counts_give_the_fit_of_the_counts(model, scale, tmp_path):
    shares = sparse.csr_array(X * (1e4 / X.sum(axis=1))[:, None])
    shares.data = scale(shares.data).round(4)
    Mixture().fit(shares).save(path := tmp_path / "model.json")
    assert mixtura.load(path).score(shares) == pytest.approx(model.score(X), rel=1e-3)


def test_a_rare_type_is_found_beyond_the_sample():
    X, truth = counts(40_000, 1500, 4, depth=150, marked=100)
    kept = (truth > 0) | (np.arange(len(truth)) % 150 == 0)
    labels = Mixture().fit_predict(X[kept])
    assert labels.max() == 3 and f1_scores(labels, truth[kept]).min() > 0.95


def test_faint_groups_are_not_taken_for_noise():
    X, truth = counts(300, 5000, 3, depth=60, marked=100)
    assert adjusted_rand(Mixture().fit_predict(X), truth) > 0.4


def test_no_row_is_a_cluster_by_its_own_terms():
    X, truth = counts(1000, 3000, 5)
    model = Mixture().fit(X)
    assert model.n_clusters_ == 5 and adjusted_rand(model.labels_, truth) > 0.99
    assert sum(model.support_.values()) == pytest.approx(1)
    assert "5 clusters" in model.report()


def test_profiles_name_the_telling_terms_and_new_rows_match_by_name():
    frame = pd.DataFrame.sparse.from_spmatrix(X.astype(int), columns=NAMES)
    model = Mixture(3).fit(frame)
    shares = np.array([X[model.labels_ == k].sum(axis=0) for k in range(3)])
    shares /= shares.sum(axis=1, keepdims=True)
    for k, traits in enumerate(model.explain().profiles.traits):
        assert NAMES[(shares[k] - shares.mean(axis=0)).argmax()] + "," in traits[0].text
    assert (model.predict(frame.iloc[:, ::-1]) == model.labels_).all()
    assert (model.predict(frame.iloc[:, 20:]) == model.labels_).mean() > 0.97


def test_weighted_terms_and_empty_rows():
    weighted = sparse.diags_array(1 / np.sqrt(X.power(2).sum(axis=1))) @ X
    model = Mixture().fit(sparse.vstack([weighted, sparse.csr_array((30, 2000))]))
    assert model.n_clusters_ == 3 and adjusted_rand(model.labels_[:600], TRUTH) > 0.95
    assert Mixture().fit(X[[0] * 50]).n_clusters_ == 1


def test_a_narrow_or_signed_matrix_is_an_ordinary_table():
    rng = np.random.default_rng(0)
    rows = rng.normal(np.repeat([0, 6], 50)[:, None], 1, (100, 3))
    expected = Mixture().fit(rows)
    found = Mixture().fit(sparse.csr_array(rows))
    assert found.log_likelihood_ == expected.log_likelihood_
    assert (expected.predict(sparse.coo_array(rows)) == expected.labels_).all()


def test_other_methods(model):
    assert MixtureClassifier().fit(X[:400], TRUTH[:400]).score(X[400:], TRUTH[400:]) > 0.97
    for estimator in (KMeans(3), Hierarchy(3)):
        with pytest.raises(InputError, match="Make it dense"):
            estimator.fit(X)
    with pytest.raises(InputError, match="cannot be drawn"):
        model.sample(3)


def test_cell_rangers_files_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mmwrite("matrix.mtx", X.T)
    genes = "".join(f"ENSG{j}\t{name}\tGene Expression\n" for j, name in enumerate(NAMES))
    (tmp_path / "features.tsv.gz").write_bytes(gzip.compress(genes.encode()))
    barcodes = [f"cell{i}-1" for i in range(X.shape[0])]
    (tmp_path / "barcodes.tsv").write_text("\n".join(barcodes))
    assert "--transpose" in CliRunner().invoke(app, ["inspect", "matrix.mtx"]).output
    done = CliRunner().invoke(app, ["fit", "matrix.mtx", "--transpose", "-o", "out"])
    assert done.exit_code == 0 and "high in word" in done.output
    assert "high in word" in (tmp_path / "out" / "report.html").read_text()
    assert pl.read_csv("out/clustered.csv")["barcode"].to_list() == barcodes
    assert not (tmp_path / "out" / "rules.sql").exists()
    command = ["predict", "out/model.json", "matrix.mtx", "--transpose", "-o", "new"]
    assert CliRunner().invoke(app, command).exit_code == 0
    old, new = (json.loads((tmp_path / f / "summary.json").read_text()) for f in ("out", "new"))
    assert old["sizes"] == new["sizes"] and len(new["sizes"]) == 3


def test_dozens_of_small_topics_in_short_texts_are_found():
    rng, common = np.random.default_rng(0), 1 / np.arange(1, 5001)
    truth = rng.integers(40, size=4000)
    own = rng.dirichlet(np.full(5000, 0.01), 40)
    shares = 0.6 * common / common.sum() + 0.4 * own
    model = Mixture().fit(sparse.csr_array(rng.multinomial(18, shares[truth])))
    assert abs(model.n_clusters_ - 40) <= 8 and adjusted_rand(model.labels_, truth) > 0.8
