"""The options that each method takes, by their Python keywords, with their defaults.

Nothing here loads NumPy, so that `--help` and the service's forms can read it.
"""

from typing import Any

MAX_CLUSTERS = 1000


class _Columns:
    ignore = descriptor = n_jobs = None


class _Model(_Columns):
    n_clusters = n_init = None
    outliers = weight_kind = "auto"
    random_state = 0


class _Mixture(_Model):
    families = covariance = tails = criterion = init = strength = "auto"
    standardize = fixed_means = max_iter = coordinates = labels = covariates = None
    equal_proportions = False
    algorithm = "em"
    tol = 1e-8


class Mixture(_Mixture):
    min_share = column_weights = subject = time = predictors = adjust = None
    degree = "auto"
    device = "cpu"


class Imputer(_Mixture):
    criterion = "bic"


class Classifier(Imputer):
    n_components = 1


class KMeans(_Model):
    criterion = "icl"
    init = "k-means++"
    algorithm = "cem"
    standardize = False
    max_iter = 300
    tol = 1e-4
    inertia_tol = 0.0


class _Distances(_Columns):
    families = metric = "auto"
    standardize = None
    p = 2.0


class Tree(_Distances):
    n_clusters = height = names = None
    linkage = "auto"


class KMedoids(_Distances):
    n_clusters = n_init = None
    sample_size = 5000
    random_state = 0


class DBSCAN(_Distances):
    radius = min_samples = None
    random_state = 0


#: For each method, its options and their defaults.
DEFAULTS: dict[str, dict[str, Any]] = {
    method.__name__.lower(): {name: getattr(method, name) for name in dir(method) if name[0] != "_"}
    for method in (Mixture, Imputer, Classifier, KMeans, Tree, KMedoids, DBSCAN)
}
