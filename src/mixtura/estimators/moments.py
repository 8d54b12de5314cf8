"""The clusters' means and covariances, in the shapes of scikit-learn's `GaussianMixture`."""

import math

import numpy as np

from mixtura.arrays import Floats
from mixtura.families.gaussian.block import Normals
from mixtura.families.gaussian.columns import Gaussian
from mixtura.families.gaussian.factor import FactorNormals
from mixtura.families.gaussian.student import widening
from mixtura.result.fitted import Result


def require_gaussian(fitted: Result) -> None:
    for column in fitted.model.columns:
        if column.family != "gaussian" or (isinstance(column, Gaussian) and column.warp):
            fault = "on a stretched scale" if column.family == "gaussian" else column.family
            raise AttributeError(
                f'Column "{column.name}" is {fault}, and means_, covariances_ and weights_ need '
                'Gaussian columns. See parameters_ and proportions_, or pass families="gaussian".'
            )


def cluster_moments(fitted: Result, matrices: bool) -> Normals:
    """The means, (K, d), with covariance matrices, (K, d, d), or else variances, (K, d)."""
    require_gaussian(fitted)
    model, used = fitted.model, set(fitted.schema.used)
    order = {name: j for j, name in enumerate(n for n in fitted.schema.names if n in used)}
    count, d = model.n_components, len(order)
    means, covariances = np.empty((count, d)), np.zeros((count, d, d) if matrices else (count, d))
    for block, parameters in model.parts():
        places = np.array([order[column.name] for column in block.columns])
        freedom = block.constraints.tails if block.structured else math.inf
        normals = parameters.scaled(np.full(count, widening(freedom)))
        means[:, places] = normals.means
        if matrices:
            covariances[:, places[:, None], places] = _matrices(normals)
        else:
            covariances[:, places] = normals.variances
    shares = np.eye(model.n_clusters)[:, model.clusters] * model.prior.proportions
    components = Normals(means, covariances, np.zeros(count, dtype=bool))
    return components.blend(shares / shares.sum(axis=1, keepdims=True))


def shaped_covariances(fitted: Result) -> Floats:
    """(K, d, d), or the shorter shape that the name of the covariance implies, if it loses nothing.

    It would lose something where columns have interval cells, or a sphere is standardised.
    """
    name = str(fitted.summary.options.get("covariance")).strip().lower()
    if name == "diag":
        return cluster_moments(fitted, matrices=False).covariances
    if name == "spherical":
        variances = cluster_moments(fitted, matrices=False).covariances
        if np.allclose(variances, variances[:, :1], atol=0):
            return variances[:, 0]
    matrices = cluster_moments(fitted, matrices=True).covariances
    return (
        matrices[0] if name == "tied" and np.allclose(matrices, matrices[0], atol=0) else matrices
    )


def _matrices(normals: Normals) -> Floats:
    if normals.covariances.ndim == 3:
        return normals.covariances
    noise = normals.covariances[:, None] * np.eye(normals.means.shape[1])
    if isinstance(normals, FactorNormals):
        return noise + normals.loadings.mT @ normals.loadings
    return noise
