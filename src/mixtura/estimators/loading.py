"""Opening a saved model as the estimator that wrote it."""

import os
from typing import Any

from mixtura.estimators.classifier import MixtureClassifier
from mixtura.estimators.imputer import MixtureImputer
from mixtura.estimators.kmeans import KMeans
from mixtura.estimators.kmedoids import KMedoids
from mixtura.estimators.mixture import Mixture
from mixtura.result import storage

_ESTIMATORS: dict[str, Any] = {
    "mixture": Mixture,
    "kmeans": KMeans,
    "classifier": MixtureClassifier,
    "imputer": MixtureImputer,
    "kmedoids": KMedoids,
}


def load(path: str | os.PathLike[str]) -> Any:
    """Open a `model.json`. It holds no rows of the table, so the estimator has no `labels_`.

    Examples
    --------
    >>> import mixtura, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mixtura.KMeans(2).fit([[0.0], [0.5], [1.5], [9.0]]).save(f"{folder}/model.json")
    ...     mixtura.load(f"{folder}/model.json").predict([[8.0]]).tolist()
    [1]
    """
    return storage.read(path, _estimator)


def _estimator(document: dict[str, Any]) -> Any:
    return _ESTIMATORS[document["method"]].from_document(document)
