"""Model-based clustering of real tables: mixed columns, missing and uncertain cells."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names load on first use, so that the command line starts without numba or scikit-learn.
_HOMES = {
    "Hierarchy": "estimators.hierarchy",
    "InputError": "errors",
    "KMeans": "estimators.kmeans",
    "KMedoids": "estimators.kmedoids",
    "Mixture": "estimators.mixture",
    "MixtureClassifier": "estimators.classifier",
    "MixtureImputer": "estimators.imputer",
    "load": "estimators.loading",
    "make_mixture": "analysis.synthetic",
    "pool": "analysis.pooling",
    "read_table": "table",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mixtura' has no attribute {name!r}")
    return getattr(import_module(f"mixtura.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
