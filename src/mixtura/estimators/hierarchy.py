"""The `Hierarchy` estimator, and what it shares with `KMedoids`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
lazy from matplotlib import pyplot

from mixtura.arrays import Floats, Ints
from mixtura.compute.progress import shown_if_long
from mixtura.distance import trees
from mixtura.errors import InputError
from mixtura.estimators.base import TableEstimator
from mixtura.estimators.display import Page
from mixtura.findings import reasons, sentences
from mixtura.methods.trees import fit_tree
from mixtura.report.files import FilePath
from mixtura.result.partition import Partition, tree_name
from mixtura.spec import checks
from mixtura.spec.defaults import Tree as default
lazy from mixtura.methods.portrait import portrait
lazy from mixtura.report.dendrogram import draw_dendrogram, figure_size
lazy from mixtura.report.partition_page import render


class DistanceEstimator(ClusterMixin, TableEstimator):
    """Clusters rows by the distances between them."""

    metric: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric in ("auto", "gower", "hamming")
        return tags

    def _adopt(self, partition: Partition) -> None:
        self._partition, measured = partition, partition.measured
        self._note_columns(measured.schema)
        self.labels_, self.n_clusters_ = partition.labels, partition.n_clusters
        self.silhouettes_ = partition.silhouettes
        self.metric_ = measured.metric_name
        self.left_out_, self.notices_ = reasons(measured.left_out), sentences(partition.notices)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the rows of the fit."""
        return {key: value for key, value in super().__getstate__().items() if key != "_partition"}

    def _report(self, path: FilePath | None, method: str, linkage: Floats | None = None) -> str:
        check_is_fitted(self)
        if (partition := getattr(self, "_partition", None)) is None:
            raise InputError("A saved model does not hold the rows of its fit. Fit it again.")
        return Page.made(
            lambda: render(partition, portrait(partition, 1), method, linkage=linkage), path
        )


@dataclass(repr=False, eq=False)
class Hierarchy(DistanceEstimator):
    """A tree of nested clusters, for any table or a matrix of distances.

    Parameters
    ----------
    n_clusters : int or several, default: the best of 2 to 10 by silhouette
    linkage : str
        "single", "complete", "average", "weighted", "ward", "centroid" or "median"; a Gaussian
        model, "EII", "VII", "EEE" or "VVV"; or "divisive". "auto" is Ward's for Euclidean,
        Mahalanobis and Gower distances, and average for the others.
    metric : str
        "euclidean", "manhattan", "minkowski", "chebyshev", "cosine", "correlation",
        "mahalanobis", "hamming", "gower", or "precomputed" when X holds distances. "auto" is
        Euclidean on standardised columns if every cell is a number, and Gower's otherwise.
    height : float, optional
        Cut the tree here, in place of `n_clusters`.
    standardize : bool, default: only with `metric="auto"`
    p : float
        Minkowski's power.
    families : dict
        `{column: "categorical"}` marks numbers as codes with no order.
    names : str, optional
        The column that names the rows. By default, an identifier column or a frame's index.
    ignore, n_jobs : as for `Mixture`

    Attributes
    ----------
    linkage_ : (n - 1, 4), a SciPy linkage matrix
    labels_ : (n,), from 0, largest cluster first
    n_clusters_ : int
    silhouettes_ : dict
        The score of each count, if there were several to choose from.
    cophenetic_correlation_ : float
    method_, metric_ : str
        The linkage and the metric that were used.
    row_names_ : list of str
    left_out_, notices_ : as for `Mixture`

    Examples
    --------
    >>> from mixtura import Hierarchy
    >>> tree = Hierarchy(2, "single", "euclidean").fit([[0], [1], [3], [10], [12]])
    >>> tree.labels_.tolist(), tree.cut(height=1.5).tolist()
    ([0, 0, 0, 1, 1], [0, 0, 1, 2, 3])
    >>> tree.newick("abcde")
    '((c:2.0,(a:1.0,b:1.0):1.0):5.0,(d:2.0,e:2.0):5.0);'
    """

    _method = "tree"

    n_clusters: Any = default.n_clusters
    linkage: str = default.linkage
    metric: str = default.metric
    _: KW_ONLY
    height: float | None = default.height
    standardize: bool | None = default.standardize
    p: float = default.p
    families: Any = default.families
    names: str | None = default.names
    ignore: Any = default.ignore
    n_jobs: int | None = default.n_jobs

    @shown_if_long()
    def fit(self, X: Any, y: Any = None) -> Self:
        """X is a path, a frame or an (n, d) array; or (n, n) distances."""
        tree = fit_tree(X, self._spec())
        self._adopt(tree.partition)
        self.linkage_, self.method_ = tree.linkage, tree.method
        self.cophenetic_correlation_ = tree.cophenetic_correlation
        self.row_names_ = tree.partition.measured.row_names
        return self

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Ints:
        """Labels, (n,), of exactly `n_clusters` clusters, or of those formed by `height`."""
        check_is_fitted(self)
        if (height := checks.height(height, n_clusters)) is not None:
            n_clusters = trees.clusters_at(self.linkage_, height)
        count = checks.whole_number("The number of clusters", n_clusters, 1)
        return trees.cut(self.linkage_, count)

    def newick(self, names: Sequence[object] | None = None) -> str:
        """The tree in Newick format, with branch lengths. `names` default to `row_names_`."""
        check_is_fitted(self)
        return trees.newick(self.linkage_, self.row_names_ if names is None else list(names))

    def report(self, path: FilePath | None = None) -> str:
        """The report as one HTML page, which is also written to `path` if given."""
        check_is_fitted(self)
        return self._report(path, tree_name(self.method_), self.linkage_)

    def plot(self, ax: Any = None) -> Any:
        """Draw the dendrogram on Matplotlib axes, or on those of a new figure, and return them."""
        check_is_fitted(self)
        if ax is None:
            _, ax = pyplot.subplots(figsize=figure_size(self.linkage_), layout="constrained")
        draw_dendrogram(ax, self.linkage_, self.labels_, self.row_names_)
        return ax
