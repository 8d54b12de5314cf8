"""How often the order of shared labels is found in planted tables, and invented in nominal ones."""

from collections import Counter

import numpy as np
import polars as pl
from scipy.special import ndtri

from mixtura.columns.batteries import shared_scales
from mixtura.table import as_table

LABELS = list("qmzcxakwtebhg")


def scale(rng, sizes, widths):
    """Up to three traits and four classes, reverse-keyed items, and up to two labels off the scale.
    Some tables have holes, a taste for extremes, or people who often answer off the scale."""
    n, items, steps = rng.choice(sizes), rng.choice(widths), rng.choice([3, 4, 5, 5, 6, 7, 9, 11])
    rho, traits = rng.uniform(0.25, 0.7), rng.integers(1, min(3, items // 3) + 1)
    centres = rng.normal(0, rng.choice([0.4, 0.8]), (rng.integers(1, 5), items))
    latent = rho**0.5 * rng.normal(size=(n, traits))[:, np.arange(items) % traits]
    latent += (1 - rho) ** 0.5 * rng.normal(size=(n, items)) + rng.choice(centres, n)
    latent = (latent - latent.mean(axis=0)) / latent.std(axis=0) * rng.choice([-1, 1, 1], items)
    latent += rng.normal(rng.choice([0, 0.4]), 0.3, items)
    latent *= np.exp(rng.normal(0, rng.choice([0, 0, 0, 0.3]), (n, 1)))
    shares = rng.dirichlet(10 + 10 * np.sin(np.linspace(0, np.pi, steps)))
    codes = np.digitize(latent, ndtri(shares.cumsum()[:-1]))
    for label in range(steps, steps + rng.choice([0, 0, 1, 1, 2])):
        rate = rng.uniform(0.03, 0.15)
        rates = rng.beta(0.5, 0.5 / rate, (n, 1)) if rng.random() < 0.5 else rate
        codes[rng.random(codes.shape) < rates] = label
    return np.where(rng.random(codes.shape) < rng.choice([0, 0.1]), -1, codes), steps


def distant_classes(rng):
    n, half, steps = rng.choice([260, 400, 1000]), rng.choice([3, 4, 6]), rng.choice([4, 5, 5, 7])
    signs = np.array([[1, -1] * half, [-1, 1] * half, np.repeat([1, -1], half)])
    latent = rng.choice([0.6, 0.9, 1.2]) * rng.choice(signs[: rng.integers(2, 4)], n)
    latent += rng.normal(0, rng.uniform(0.45, 0.8), (n, 1))
    latent += rng.normal(0, rng.uniform(0.45, 0.6), latent.shape)
    codes = np.digitize(latent, np.linspace(-1.5, 1.5, steps - 1))
    return np.where(rng.random(codes.shape) < rng.choice([0, 0.08]), steps, codes), steps


def nominal(rng, kind):
    n, items = rng.choice([100, 300, 1000, 3000]), rng.choice([3, 4, 6, 10, 20])
    labels, classes = rng.choice([3, 3, 4, 5, 6, 8]), rng.integers(rng.integers(2, 6), size=n)
    if kind == "choices":
        tastes = rng.normal(0, 1.2, (5, labels))[classes]
        return np.argsort(tastes + rng.gumbel(size=(n, labels)))[:, :3], 0
    if kind == "loyal":
        favourites, others = (
            rng.integers(labels, size=(n, 1)),
            rng.integers(labels, size=(n, items)),
        )
        loyalty = rng.uniform(0.3, 0.85) + rng.uniform(-0.15, 0.15, labels)
        return np.where(rng.random((n, items)) < loyalty[favourites], favourites, others), 0
    if kind == "votes":
        sides = rng.choice([-1, 1], (n, 1)) + rng.normal(0, 0.5, (n, 1))
        yes = sides * rng.normal(0, 1.5, items) + rng.normal(size=(n, items)) > 0
        return np.where(rng.random((n, items)) < rng.beta(0.7, 6, (n, 1)), 2, yes), 0
    shape = {"noise": (1, items), "classes": (5, items), "tastes": (5, 1)}[kind]
    chances = rng.dirichlet(np.ones(labels), shape)[classes % shape[0]]
    return (chances.cumsum(axis=2) < rng.random((n, items, 1))).sum(axis=2), 0


def outcome(codes, steps):
    cells = np.array([*LABELS, None], dtype=object)[codes]
    table = as_table(pl.DataFrame({f"q{j}": column.tolist() for j, column in enumerate(cells.T)}))
    if not (rules := list(shared_scales(table, list(table.names))[0].values())):
        return "left categorical"
    return "right" if LABELS[:steps] in (rules[0]["scale"], rules[0]["scale"][::-1]) else "wrong"


DESIGNS = {
    "8 to 40 items": (scale, [300, 1000, 3000], [8, 12, 20, 40]),
    "3 to 5 items": (scale, [300, 1000, 3000], [3, 4, 5]),
    "100 rows": (scale, [100], [8, 12, 20, 40]),
    "distant classes": (distant_classes,),
} | {kind: (nominal, kind) for kind in ("noise", "classes", "loyal", "choices", "votes", "tastes")}

if __name__ == "__main__":
    for name, (draw, *settings) in DESIGNS.items():
        tables = (draw(np.random.default_rng(seed), *settings) for seed in range(200))
        print(name, dict(Counter(outcome(*table) for table in tables)), flush=True)
