"""Groups that no one Gaussian describes, planted with clear gaps between them."""

import numpy as np


def skewed(rng, n):
    return rng.gamma(2, 1, (n, 3)) @ np.array([[1, 0.5, 0], [0, 1, 0.5], [0.3, 0, 1]]) / 1.6


def bent(rng, n):
    x = rng.normal(size=n)
    return np.c_[x, 0.5 * x**2 + rng.normal(0, 0.3, n), rng.normal(size=n)]


def arc(rng, n):
    angle = rng.uniform(0, np.pi, n)
    return 2 * np.c_[np.cos(angle), np.sin(angle), 0 * angle] + rng.normal(0, 0.25, (n, 3))


def flat(rng, n):
    return rng.uniform(-1.7, 1.7, (n, 3)) @ np.array([[1, 0.4, 0], [0, 1, 0], [0.3, 0, 1]])


def heavy(rng, n):
    return 0.7 * rng.normal(size=(n, 3)) / np.sqrt(rng.chisquare(3, (n, 1)) / 3)


SHAPES = {each.__name__: each for each in (skewed, bent, arc, flat, heavy)}


def clouds(shape, n, k, seed=0):
    """Rows, and the group of each."""
    rng, centres = np.random.default_rng(seed), np.array([[0, 0, 0], [10, 0, 3], [3, -9, 7]])
    truth = rng.choice(k, n, p=np.arange(2, k + 2) / np.arange(2, k + 2).sum())
    return SHAPES[shape](rng, n) + centres[truth], truth
