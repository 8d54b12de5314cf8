"""Many clusters, rare groups and sparse counts, beside the usual tools of their fields."""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from contenders import timed
from measuring import isolated, memory_of, row
from scipy.sparse import csr_matrix
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.neighbors import KNeighborsClassifier

from mixtura import Mixture, read_table
from mixtura.analysis.agreement import adjusted_rand

ROOT = Path(__file__).parent.parent
LARGE = ROOT.parent / "shared" / "large"
sys.path.append(str(ROOT / "tests"))
import large_tables  # noqa: E402

#: The channels by which the mouse cells were gated, from 0.
MARKERS = (8, 11, 13, 14, 15, 16, 17)


def _beside(name, truth, own, peer, theirs):
    """`own` and `theirs` give labels. Each runs twice, and the second run counts."""
    (seconds, ours), (other, labels) = ([timed(fit) for _ in range(2)][1] for fit in (own, theirs))
    indices = " and ".join(f"{adjusted_rand(truth, found):.3f}" for found in (ours, labels))
    row(name, seconds, peer, other, f"{ours.max() + 1} clusters; ARI {indices}")


def _umap_hdbscan(X):
    from umap import UMAP

    points = UMAP(n_components=5, min_dist=0, metric="cosine").fit_transform(X)
    labels = HDBSCAN(min_cluster_size=30, copy=True).fit_predict(points)
    # Rows that it calls noise go to the nearest cluster.
    return KNeighborsClassifier(1).fit(points[labels >= 0], labels[labels >= 0]).predict(points)


def many():
    file = np.load(LARGE / "banking77.npz")
    X, truth, name = file["X"], file["truth"], "banking77, 13,083 × 384"
    own, theirs = partial(Mixture().fit_predict, X), partial(_umap_hdbscan, X)
    _beside(name, truth, own, "UMAP, HDBSCAN", theirs)
    own, theirs = (partial(m.fit_predict, X) for m in (Mixture(77), KMeans(77, random_state=0)))
    _beside("the same, told 77", truth, own, "k-means", theirs)
    X, truth = large_tables.many(100_000, 16, 300, 3)
    own, theirs = (partial(m.fit_predict, X) for m in (Mixture(), KMeans(300, random_state=0)))
    _beside("300 planted groups, 100,000 × 16", truth, own, "k-means, told 300", theirs)


def rare():
    gates = pl.read_csv(LARGE / "mouse_gates.csv.gz")["truth"].to_numpy()
    known = gates != "Unlabeled"
    truth = np.unique(gates[known], return_inverse=True)[1]
    for name in ("transformed", "raw"):
        table = read_table(LARGE / f"mouse_{name}.fcs")
        markers = table.select(table.names[j] for j in MARKERS)
        fits = [timed(partial(Mixture(random_state=s).fit_predict, markers)) for s in range(8)]
        scores = [large_tables.f1_scores(labels[known], truth).mean() for _, labels in fits]
        note = f"mean F1 {scores[0]:.2f}; {min(scores):.2f} to {max(scores):.2f} over eight seeds"
        row(f"mouse cytometry, {name}, 19,225 × 7", min(seconds for seconds, _ in fits), note=note)
    for n in (300_000, 3_000_000):
        X, truth = large_tables.rare(n, 10)
        seconds, labels = timed(partial(Mixture().fit_predict, X))
        least = large_tables.f1_scores(labels, truth).min()
        note = f"{labels.max() + 1} clusters; least F1 {least:.3f}"
        row(f"12 groups, four of 0.1 to 0.4%, {n:,} × 10", seconds, note=note)


def _scanpy(X):
    import scanpy

    cells = scanpy.AnnData(csr_matrix(X, copy=True))
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    scanpy.pp.highly_variable_genes(cells, n_top_genes=2000)
    scanpy.pp.pca(cells)
    scanpy.pp.neighbors(cells, transformer="sklearn")
    scanpy.tl.leiden(cells, flavor="igraph", n_iterations=2)
    return cells.obs["leiden"].cat.codes.to_numpy()


def _on_counts(ours):
    """Seconds, labels' figures, and how far the peak memory rose, in sizes of the matrix."""
    warnings.simplefilter("ignore")
    fit = Mixture().fit_predict if ours else _scanpy
    fit(large_tables.counts(9000, 3000, 3, 100)[0])
    X, truth = large_tables.counts(100_000, 20_000, 20)
    memory, (seconds, labels) = memory_of(partial(timed, partial(fit, X)))
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    return seconds, labels.max() + 1, adjusted_rand(truth, labels), memory / size


def sparse():
    own, theirs = isolated(_on_counts, True), isolated(_on_counts, False)
    note = "{} and {} clusters; ARI {:.3f} and {:.3f}; {:.1f} and {:.1f} times the matrix's memory"
    figures = (figure for pair in zip(own[1:], theirs[1:], strict=True) for figure in pair)
    name = "sparse counts, 20 groups, 100,000 × 20,000"
    row(name, own[0], "scanpy", theirs[0], note.format(*figures))
