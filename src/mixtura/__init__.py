"""Model-based clustering of real tables: mixed columns, missing and uncertain cells."""

from mixtura.version import __version__ as __version__

# Names load on first use, so that the command line starts without numba or scikit-learn.
lazy from mixtura.analysis.pooling import pool
lazy from mixtura.analysis.synthetic import make_mixture
lazy from mixtura.errors import InputError
lazy from mixtura.estimators.classifier import MixtureClassifier
lazy from mixtura.estimators.hierarchy import Hierarchy
lazy from mixtura.estimators.imputer import MixtureImputer
lazy from mixtura.estimators.kmeans import KMeans
lazy from mixtura.estimators.kmedoids import KMedoids
lazy from mixtura.estimators.loading import load
lazy from mixtura.estimators.mixture import Mixture
lazy from mixtura.table import read_table

__all__ = [
    "Hierarchy",
    "InputError",
    "KMeans",
    "KMedoids",
    "Mixture",
    "MixtureClassifier",
    "MixtureImputer",
    "load",
    "make_mixture",
    "pool",
    "read_table",
]
