"""The seeded tables that the benchmarks fit, and the partitions that fits start from."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Workload:
    #: "diag", "full", "kmeans" or "mixed".
    model: str
    n: int
    d: int
    k: int
    missing: float = 0.0
    #: Iterations that are timed.
    iterations: int = 20

    def __str__(self):
        holes = f", {self.missing:.0%} missing" if self.missing else ""
        return f"{self.model}: {self.n:,} × {self.d}, K={self.k}{holes}"

    def make(self):
        """An (n, d) array and start labels. A mixed table has 10 Gaussian columns, 5 of five
        levels and 5 of counts; k-means gets no structure, which keeps it iterating."""
        rng = np.random.default_rng(0)
        truth = rng.integers(self.k, size=self.n)
        X = rng.standard_normal((self.n, self.d))
        if self.model != "kmeans":
            centres = rng.standard_normal((self.k, self.d)) * 3 / np.sqrt(self.d)
            for j in range(self.d):
                X[:, j] += 1.5 * centres[truth, j]
        if self.model == "mixed":
            favourite = rng.integers(5, size=(self.k, 5))[truth]
            X[:, 10:15] = np.where(
                rng.random((self.n, 5)) < 0.5, favourite, rng.integers(5, size=(self.n, 5))
            )
            X[:, 15:] = rng.poisson(rng.uniform(2, 12, (self.k, 5))[truth])
        if self.missing:
            X[rng.random(X.shape) < self.missing] = np.nan
        return X, np.where(rng.random(self.n) < 0.5, truth, rng.integers(self.k, size=self.n))


MIXED = Workload("mixed", 100_000, 20, 5, 0.05)
DIAGONAL = Workload("diag", 500_000, 10, 8)
FULL = Workload("full", 500_000, 10, 8)
KMEANS = Workload("kmeans", 1_000_000, 16, 32)


def mixed_frame(n, k=5):
    """A mixed table as a user would have it, with text levels, and its planted groups."""
    rng = np.random.default_rng(1)
    truth = rng.integers(k, size=n)
    columns = {}
    for j in range(10):
        columns[f"x{j}"] = rng.normal(1.5 * rng.standard_normal(k)[truth]).round(3)
    for j in range(5):
        codes = np.where(
            rng.random(n) < 0.5, rng.integers(5, size=k)[truth], rng.integers(5, size=n)
        )
        columns[f"c{j}"] = pl.Series(["ash", "beech", "elm", "fir", "oak"]).gather(codes)
        columns[f"n{j}"] = rng.poisson(rng.uniform(2, 12, k)[truth])
    frame = pl.DataFrame(columns)
    return pl.DataFrame(
        [c.scatter(np.flatnonzero(rng.random(n) < 0.05), None) for c in frame]
    ), truth
