"""Copies, near copies and giants among the rows of wide tables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from mixtura import Mixture
from mixtura.search.copies import near_copies


def reposts(rng, n):
    """The original of each row. Most have one row, and a few dozens."""
    return np.arange(n).repeat(rng.zipf(2, n).clip(max=60))


def documents(rng, n=900, n_terms=3000):
    rates = np.exp(1.3 * rng.normal(size=(5, n_terms))) / np.arange(20, 20 + n_terms)
    topics = rng.integers(5, size=n)
    return rng.poisson(80 * (rates / rates.sum(axis=1, keepdims=True))[topics]), topics


def test_near_copies_of_embeddings_are_no_clusters():
    rng = np.random.default_rng(1)
    topics, rows = rng.integers(6, size=1000), reposts(rng, 1000)
    originals = rng.normal(size=(6, 128))[topics] + rng.normal(size=(1000, 128))
    model = Mixture().fit(originals[rows] + rng.normal(0, 0.05, (len(rows), 128)))
    assert adjusted_rand_score(model.labels_, topics[rows]) > 0.95


@pytest.mark.parametrize("n_changed", [0, 1])
def test_reposted_documents_are_no_clusters(n_changed):
    rng = np.random.default_rng(1)
    counts, topics = documents(rng)
    counts = counts[rows := reposts(rng, len(counts))]
    counts[np.arange(len(rows)), rng.integers(counts.shape[1], size=len(rows))] += n_changed
    assert adjusted_rand_score(Mixture().fit(sparse.csr_array(counts)).labels_, topics[rows]) > 0.9


def test_a_few_books_among_short_documents_hide_no_topic():
    rng = np.random.default_rng(1)
    counts, topics = documents(rng)
    counts[:3] = rng.poisson(30, (3, counts.shape[1]))
    labels = Mixture().fit(sparse.csr_array(counts)).labels_
    assert adjusted_rand_score(labels[3:], topics[3:]) > 0.95


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.integers(400, 3000),
    st.integers(1, 60),
    st.integers(1, 10),
    st.floats(0, 0.5),
)
def test_clouds_and_tight_clusters_keep_their_rows(seed, n, dimension, count, scattered):
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 50, (count, dimension))[rng.integers(count, size=n)]
    points[: int(scattered * n)] = rng.normal(0, 50, (int(scattered * n), dimension))
    points += rng.normal(size=points.shape)
    ranks = (points @ rng.normal(size=(dimension, 60))).argsort(axis=0).argsort(axis=0)
    assert (sets := near_copies(ranks / n)) is None or sets.max() > 0.9 * n


def test_the_sets_of_copies_are_the_planted_ones():
    rng = np.random.default_rng(0)
    rows = reposts(rng, 1500)
    points = rng.normal(size=(1500, 80))[rows] + rng.normal(0, 0.05, (len(rows), 80))
    assert adjusted_rand_score(near_copies(points), rows) > 0.99
