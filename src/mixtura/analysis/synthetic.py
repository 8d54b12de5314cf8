"""Rows from a Gaussian mixture whose parameters are known."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError, require_choice
from mixtura.families.structure import ALIASES, CODES, Structure
from mixtura.findings import Option
from mixtura.spec.checks import seed, whole_number


class Truth(NamedTuple):
    """The parameters that the rows were drawn from."""

    proportions: Floats  #: (K,)
    means: Floats  #: (K, d)
    covariances: Floats  #: (K, d, d)


def make_mixture(
    n_samples: int = 500,
    n_features: int | None = None,
    n_clusters: int | None = None,
    *,
    covariance: str = "VVV",
    separation: float = 5.0,
    proportions: Any = None,
    means: Any = None,
    covariances: Any = None,
    missing: float = 0.0,
    random_state: Any = 0,
) -> tuple[Floats, Ints, Truth]:
    """Draw rows from a Gaussian mixture. Parameters that are not given are drawn too.

    Parameters
    ----------
    n_samples : int
    n_features, n_clusters : int, default: as the given parameters imply, else 2 and 3
    covariance : one of the 14 codes, or "spherical", "diag", "tied" or "full"
        The structure of drawn covariances.
    separation : float
        The Mahalanobis distance between the two closest drawn means, under the average of their
        covariances. At 2 two clusters blur into one; at 6 they hardly touch.
    proportions : (K,), default: equal
    means : (K, d)
    covariances : (K, d, d)
    missing : float
        The probability that a cell is NaN.
    random_state : int, generator or None

    Returns
    -------
    X : (n, d)
    labels : (n,)
    truth : `proportions` (K,), `means` (K, d) and `covariances` (K, d, d)

    Examples
    --------
    >>> from mixtura import make_mixture
    >>> X, labels, truth = make_mixture(200, n_features=3, n_clusters=4)
    >>> X.shape, truth.means.shape
    ((200, 3), (4, 3))
    """
    n = whole_number("n_samples", n_samples, 1)
    code = require_choice(Option("covariance"), covariance, (*CODES, *ALIASES))
    if not 0 <= missing < 1:
        # As an Option, it would be taken for read_table's keyword of the same name.
        raise InputError(f"missing must be a probability below 1, not {missing!r}.", kind="option")
    if not 0 <= separation < np.inf:
        text = f" must be a number, 0 or more, not {separation!r}."
        raise InputError(Option("separation"), text, kind="option")
    proportions = _given("proportions", proportions, 1)
    means, covariances = _given("means", means, 2), _given("covariances", covariances, 3)
    count = _agreed("n_clusters", n_clusters, 3, 0, proportions, means, covariances)
    d = _agreed("n_features", n_features, 2, -1, means, covariances)

    rng = np.random.default_rng(seed(random_state))
    if covariances is None:
        covariances = _draw_covariances(Structure.parse(ALIASES.get(code, code)), count, d, rng)
    factors = _factors(covariances)
    if means is None:
        means = _draw_means(covariances, separation, rng)
    shares = np.ones(count) if proportions is None else proportions
    if shares.min() <= 0:
        raise InputError("Every proportion must be above 0.", kind="option")
    truth = Truth(shares / shares.sum(), means, covariances)

    labels = rng.choice(count, n, p=truth.proportions)
    X = rng.standard_normal((n, d))
    for k in range(count):
        members = labels == k
        X[members] = means[k] + X[members] @ factors[k].T
    if missing:
        X[rng.random(X.shape) < missing] = np.nan
    return X, labels, truth


def _given(name: str, value: Any, ndim: int) -> Floats | None:
    if value is None:
        return None
    try:
        array = np.array(value, dtype=float)
    except TypeError, ValueError:
        array = np.empty(0)
    if array.ndim != ndim or not array.size or not np.isfinite(array).all():
        shape = ("(K,)", "(K, d)", "(K, d, d)")[ndim - 1]
        text = f" must hold finite numbers, in the shape {shape}."
        raise InputError(Option(name), text, kind="option")
    return array


def _agreed(name: str, asked: int | None, default: int, axis: int, *given: Floats | None) -> int:
    """The size along `axis` that the option and the given arrays share, or else the default."""
    sizes = {array.shape[axis] for array in given if array is not None}
    sizes |= set() if asked is None else {whole_number(name, asked, 1)}
    if len(sizes) > 1:
        listing = ", ".join(map(str, sorted(sizes)))
        raise InputError("The arguments disagree on ", Option(name), f": {listing}.", kind="option")
    return sizes.pop() if sizes else default


def _factors(covariances: Floats) -> Floats:
    with suppress(np.linalg.LinAlgError):
        factors = np.linalg.cholesky(covariances)
        if np.allclose(covariances, covariances.mT):
            return factors
    text = " must be a symmetric, positive definite matrix."
    raise InputError("Each of the ", Option("covariances"), text, kind="option")


def _draw_covariances(structure: Structure, count: int, d: int, rng: np.random.Generator) -> Floats:
    """Σ_k = λ_k D_k A_k D_kᵀ: the structure says whether volume, shape and axes vary."""
    letters = structure.volume, structure.shape, structure.orientation
    n_volumes, n_shapes, n_axes = (count if letter == "V" else 1 for letter in letters)
    volumes = 2 ** rng.uniform(-1, 1, (n_volumes, 1))
    log_shapes, axes = np.zeros((1, d)), np.eye(d)
    if not structure.spherical:
        steps = np.linspace(-1, 1, d) if d > 1 else np.zeros(1)
        log_shapes = rng.permuted(rng.uniform(0.5, 1.2, (n_shapes, 1)) * steps, axis=1)
    if structure.correlated:
        axes = np.linalg.qr(rng.standard_normal((n_axes, d, d))).Q
    covariances = (axes * (volumes * np.exp(log_shapes))[:, None, :]) @ axes.mT
    return np.broadcast_to((covariances + covariances.mT) / 2, (count, d, d)).copy()


def _draw_means(covariances: Floats, separation: float, rng: np.random.Generator) -> Floats:
    count, d = covariances.shape[:2]
    # Each mean is the farthest of a few tries from the others, so that the gaps are fairly even.
    means = np.zeros((count, d))
    closest = np.inf
    for k in range(1, count):
        tries = rng.uniform(-1, 1, (8, d))
        gaps = tries[:, None] - means[:k]
        precisions = np.linalg.inv((covariances[:k] + covariances[k]) / 2)
        distances = np.sqrt(np.einsum("tki,kij,tkj->tk", gaps, precisions, gaps)).min(axis=1)
        means[k], closest = tries[distances.argmax()], min(closest, distances.max())
    return (means - means.mean(axis=0)) * separation / closest
