"""Surveys with planted classes, a covariate, an outcome and unequal chances of being sampled."""

import numpy as np
import polars as pl

SLOPE, MEANS = -0.8, (0.0, 1.0)
ITEMS = [f"q{j}" for j in range(6)]


def survey(seed, n=800, weighted=False):
    """Two classes that overlap (entropy near 0.7). Class 1 is the smaller."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=4 * n)
    truth = (rng.random(4 * n) < 1 / (1 + np.exp(0.7 - SLOPE * x))).astype(int)
    answers = rng.random((4 * n, 6)) < np.where(truth[:, None], 0.75, 0.25)
    frame = pl.DataFrame(np.where(answers, "yes", "no"), ITEMS, orient="row")
    frame = frame.with_columns(x=x, y=rng.normal(np.take(MEANS, truth)), truth=truth)
    # Those who say yes to the first item are three times as likely to be asked.
    chances = np.where(answers[:, 0] & weighted, 0.45, 0.15 if weighted else 0.25)
    return frame.with_columns(weight=1 / chances).filter(rng.random(4 * n) < chances)


def covered(seed, weighted):
    """Whether the 95% intervals hold the planted slope, and each class's mean outcome."""
    from mixtura import Mixture

    frame = survey(seed, weighted=weighted)
    weights = frame["weight"] if weighted else None
    model = Mixture(
        2, families="categorical", n_init=3, ignore=["x", "y", "truth", "weight"], n_jobs=1
    )
    means = model.fit(frame, sample_weight=weights).compare("y")
    held = [
        low < mean < high
        for mean, low, high in zip(MEANS, means["lower"], means["upper"], strict=True)
    ]
    model.set_params(ignore=["y", "truth", "weight"]).fit(
        frame, sample_weight=weights, covariates="x"
    )
    estimate, error = model.coefficients_["estimate", "se"].row(1)
    return [abs(estimate - SLOPE) < 1.96 * error, *held]


def scored(seed, n, gap):
    """Twelve items from 1 to 5 in three classes, correlated at 0.4 within a class."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=n)
    centres = gap * np.where(np.arange(12) % 3 == truth[:, None], 1, -1)
    latent = centres + 0.4**0.5 * rng.normal(size=(n, 1)) + 0.6**0.5 * rng.normal(size=(n, 12))
    return pl.DataFrame(np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]) + 1), truth
