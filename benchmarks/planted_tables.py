"""Generated tables, beside the real ones on which the choice is fitted: groups of many shapes and
kinds of column, and single clouds. A generator takes a random state, and returns rows and groups.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import clouds
import surveys
import troubles

MARGINS = ("normal", "flat", "skewed", "bent", "heavy")


def log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def _groups(rng, n, k):
    return rng.choice(k, n, p=rng.dirichlet([rng.choice([4, 20])] * k))


def cloud(rng, kind, n, d):
    """One group, with a standard deviation near 1 in most directions."""
    z = rng.normal(size=(n, d))
    if kind == "flat":
        z = rng.uniform(-1.7, 1.7, (n, d))
    elif kind == "skewed" and rng.random() < 0.5:
        z = rng.gamma(shape := rng.uniform(1, 4), shape**-0.5, (n, d))
    elif kind == "heavy":
        z = 0.7 * z / np.sqrt(rng.chisquare(freedom := rng.integers(3, 6), (n, 1)) / freedom)
    factors = rng.integers(0, min(d, 5) + 1)
    mixing = rng.normal(size=(d, factors)) @ rng.normal(size=(factors, d)) / np.sqrt(d)
    mixing = np.eye(d) + rng.uniform(0.2, 1.2) * mixing
    values = z @ (mixing / np.linalg.norm(mixing, axis=0))
    if kind == "skewed" and z.min() < 0:
        values = np.exp((spread := rng.uniform(0.3, 0.9)) * values) / (1.5 * spread)
    if kind == "bent":
        t, share = rng.normal(size=n), rng.choice([0, 1])
        angle = rng.uniform(0, np.pi, n)
        curve = (
            np.c_[t, t**2 / 2] if rng.random() < 0.5 else 2 * np.c_[np.cos(angle), np.sin(angle)]
        )
        axes = rng.normal(0, 0.7, (2, d)) if share else np.eye(2, d)
        values = curve @ axes + values * np.where(axes.any(axis=0), rng.uniform(0.2, 0.4), 1)
    return values


def _centres(rng, k, d, gap):
    """Of a few tries, the set whose nearest pair is least close, at the given distance."""
    tries = rng.normal(size=(10, k, d))
    gaps = np.linalg.norm(tries[:, :, None] - tries[:, None], axis=3) + np.diag([np.inf] * k)
    best = (gaps.min(axis=(1, 2)) / tries.std(axis=(1, 2))).argmax()
    return tries[best] * gap / gaps[best].min()


def one_cloud(rng):
    d = log_uniform(rng, 60, 400) if rng.random() < 0.25 else log_uniform(rng, 2, 40)
    n = log_uniform(rng, 20, 2500) if d < 10 else log_uniform(rng, 50, 1200)
    return cloud(rng, rng.choice(MARGINS), n, d), np.zeros(n, dtype=int)


def one_cloud_of_any_columns(rng):
    n, d = log_uniform(rng, 100, 1500), log_uniform(rng, 1, 14)
    latent, columns = cloud(rng, "normal", n, d), {}
    kinds = rng.choice(5, rng.integers(1, 4))
    for j, z in enumerate(latent.T):
        columns[f"c{j}"] = (
            z.round(rng.integers(0, 3)),
            np.minimum(80 + 15 * z, 100).round(),
            rng.poisson(rng.uniform(1, 20), n),
            rng.choice(list("abcdef")[: rng.integers(2, 7)], n),
            np.exp(z) * (rng.random(n) < 0.6),
        )[rng.choice(kinds)]
    return pl.DataFrame(columns), np.zeros(n, dtype=int)


def shaped_groups(rng):
    k = rng.integers(2, 6) if rng.random() < 0.8 else rng.integers(6, 19)
    n, d = log_uniform(rng, 30 * k, 2500), log_uniform(rng, 1 + k // 3, 30)
    kind, truth = rng.choice(["normal", "normal", *MARGINS]), _groups(rng, n, k)
    gap = rng.uniform(3.5, 9) if kind in ("normal", "flat") else rng.uniform(7, 12)
    values = cloud(rng, kind, n, d) if d > 1 else rng.normal(size=(n, 1))
    for group in range(k * (rng.random() < 0.5)):
        values[truth == group] @= np.linalg.qr(rng.normal(size=(d, d)))[0] * rng.uniform(0.6, 1.2)
    return values + _centres(rng, k, d, gap)[truth], truth


def named_shapes(rng):
    k, n = rng.integers(1, 4), log_uniform(rng, 400, 2500)
    return clouds.clouds(rng.choice(list(clouds.SHAPES)), n, k, rng.integers(100, 2**31))


def moons_or_rings(rng):
    n = log_uniform(rng, 300, 2000)
    truth, angle = rng.integers(2, size=n), rng.uniform(0, np.pi, n)
    if rng.random() < 0.6:
        sign = 1 - 2 * truth
        values = np.c_[sign * np.cos(angle) + truth, sign * np.sin(angle) + 0.45 * truth]
    else:
        values = np.c_[np.cos(2 * angle), np.sin(2 * angle)] * (0.4 + truth[:, None])
    return 10 + values + rng.normal(0, rng.uniform(0.04, 0.08), (n, 2)), truth


def troubled(rng):
    chosen = rng.choice(len(troubles.TROUBLES), rng.choice([1, 1, 3]), replace=False)
    return troubles.troubled([troubles.TROUBLES[i] for i in chosen], rng.integers(100, 2**31))


def among_noise(rng):
    n, k, d = log_uniform(rng, 200, 1000), rng.integers(2, 5), rng.integers(1, 5)
    truth = _groups(rng, n, k)
    telling = rng.normal(size=(n, d)) + _centres(rng, k, d, rng.uniform(4.5, 8))[truth]
    return np.c_[telling, rng.normal(size=(n, rng.integers(5, 45)))], truth


def wide_groups(rng):
    n, k, d = log_uniform(rng, 40, 600), rng.integers(2, 6), log_uniform(rng, 60, 400)
    truth, shifts = _groups(rng, n, k), rng.normal(0, rng.uniform(0.7, 1.5), (k, d))
    shifts *= rng.random(d) < rng.uniform(0.2, 1)
    return cloud(rng, rng.choice(["normal", "heavy", "skewed"]), n, d) + shifts[truth], truth


def long_and_wide(rng):
    """Up to a dozen groups that each column hardly shows: measurements, or genotypes 0, 1 and 2."""
    n, k, d = log_uniform(rng, 300, 2000), rng.integers(1, 13), log_uniform(rng, 60, 800)
    truth, shifts = _groups(rng, n, k), rng.normal(0, rng.uniform(6, 12) / d**0.5, (k, d))
    if rng.random() < 0.3:
        return rng.binomial(2, 1 / (1 + np.exp(rng.uniform(0, 2, d) + 2 * shifts[truth]))), truth
    factors = rng.normal(size=(n, q := rng.choice([0, 0, 3]))) @ rng.normal(0, 3 / d**0.5, (q, d))
    return rng.normal(size=(n, d)) + factors + shifts[truth], truth


def counts_of_any_depth(rng):
    n, k, d = log_uniform(rng, 150, 900), rng.integers(1, 6), log_uniform(rng, 10, 150)
    truth = _groups(rng, n, k)
    rates = np.exp(rng.normal(0, 1, d) + rng.normal(0, rng.uniform(0.4, 0.9), (k, d)))[truth]
    return rng.poisson(rates * rng.lognormal(rng.uniform(0, 2), 0.6, (n, 1))), truth


def latent_classes(rng):
    n, k = log_uniform(rng, 200, 2500), rng.integers(2, 6)
    truth, d, m = _groups(rng, n, k), rng.integers(2 + k, 16), rng.choice([2, 2, 3, 5])
    chances = rng.dirichlet([rng.uniform(0.3, 0.8)] * m, (k, d)).cumsum(axis=2)[truth]
    codes = (rng.random((n, d, 1)) > chances).sum(axis=2)
    return pl.DataFrame(np.array(list("abcdef"))[codes]), truth


def scored_items(rng):
    gap = rng.choice([0, rng.uniform(0.6, 1.2)])
    frame, truth = surveys.scored(rng.integers(100, 2**31), log_uniform(rng, 300, 1500), gap)
    return frame[:, : rng.integers(8, 13)], truth * (gap > 0)


def small_far_group(rng):
    n, k, d = log_uniform(rng, 300, 2000), rng.integers(1, 4), rng.integers(2, 6)
    truth = np.r_[_groups(rng, n, k), [k] * max(6, int(n * rng.uniform(0.005, 0.04)))]
    centres = np.r_[_centres(rng, k + 1, d, 9)[:k], np.zeros((1, d))]
    centres[k] = centres[0] + rng.choice([-1, 1], d) * log_uniform(rng, 12, 60) / d**0.5
    values = cloud(rng, rng.choice(["normal", "bent"]), len(truth), d)
    values[n:] *= rng.uniform(0.1, 1)
    frame = pl.DataFrame(values + centres[truth])
    marks = np.where(truth == k, "c", rng.choice(["a", "b"], len(truth)))
    return frame.with_columns(mark=marks) if rng.random() < 0.3 else frame, truth


def crossed_by_a_category(rng):
    """As sex crosses species: it shifts the measurements a little, and makes no gap in them."""
    n, k, d = log_uniform(rng, 200, 1000), rng.integers(1, 5), rng.integers(2, 7)
    truth, level = _groups(rng, n, k), rng.integers(m := rng.choice([2, 2, 3]), size=n)
    centres = _centres(rng, k + 1, d, rng.uniform(4, 7))
    centres[0] += rng.choice([0, 10]) * rng.choice([-1, 1], d) / d**0.5
    values = cloud(rng, "normal", n, d) + centres[truth]
    values += _centres(rng, m, d, rng.uniform(0.5, 2.5) / (m - 1))[level] * (k > 1)
    chances = rng.dirichlet([0.3] * 3, k).cumsum(axis=1)[truth]
    codes = {"level": level, "place": (rng.random((n, 1)) > chances).sum(axis=1)}
    texts = {name: np.array(list("abcd"))[own] for name, own in codes.items()}
    return pl.DataFrame(values).with_columns(**texts), truth


def one_group_of_zeros(rng):
    """An amount that only one group has, beside measurements in which the groups overlap."""
    n, d = log_uniform(rng, 150, 800), rng.integers(1, 4)
    truth = _groups(rng, n, 2)
    values = rng.normal(size=(n, d)) + _centres(rng, 2, d, rng.uniform(2.5, 4))[truth]
    return np.c_[truth * rng.lognormal(3, 1, n), values], truth


def long_cloud(rng):
    """With so many rows, BIC pays for components in any cloud that is not quite normal."""
    shape, n = rng.choice(["arc", *clouds.SHAPES]), log_uniform(rng, 800, 8000)
    return clouds.clouds(shape, n, 1, rng.integers(100, 2**31))


def few_items(rng):
    """Classes that overlap too much to be told apart row by row, as in the textbooks' surveys."""
    n, k, d = log_uniform(rng, 250, 1500), rng.choice([2, 2, 3]), rng.integers(4, 9)
    truth, leaning = _groups(rng, n, k), rng.uniform(0.9, 1.6) * rng.choice([-1, 1], (k, d))
    leaning[1] = -leaning[0]
    answers = rng.logistic(rng.normal(0, 0.7, d) + leaning[truth]) > 0
    return pl.DataFrame(np.where(answers, "yes", "no")), truth


def near_and_far(rng):
    """Two or three groups that nearly touch, and one more far from them."""
    n, k, d = log_uniform(rng, 200, 700), rng.choice([3, 3, 4]), rng.integers(3, 8)
    truth, centres = _groups(rng, n, k), _centres(rng, k - 1, d, rng.uniform(3.4, 4.8))
    far = centres[0] + rng.choice([-1, 1], d) * rng.uniform(9, 16) / d**0.5
    values = rng.normal(size=(n, d)) + np.r_[centres, [far]][truth]
    return values @ (np.eye(d) + rng.normal(0, 0.3, (d, d))), truth


def unrelated_levels(rng):
    n, d, m = log_uniform(rng, 80, 1500), log_uniform(rng, 4, 200), rng.choice([2, 2, 4])
    codes = (rng.random((n, d, 1)) > rng.dirichlet([1] * m, d).cumsum(axis=1)).sum(axis=2)
    values = codes if rng.random() < 0.5 else np.array(list("abcde"))[codes]
    return pl.DataFrame(values), np.zeros(n, dtype=int)


def plain_normal(rng):
    """What anyone tries first, and where a chance dip is most easily taken for a valley."""
    n, d = log_uniform(rng, 40, 1000), log_uniform(rng, 1, 8)
    return cloud(rng, "normal", n, d), np.zeros(n, dtype=int)


def heaped_answers(rng):
    """Long scales, on which many answers move to the ends or the middle."""
    n, d, k = log_uniform(rng, 200, 1000), rng.integers(6, 14), rng.integers(1, 5)
    truth, top = _groups(rng, n, k), rng.integers(9, 14)
    latent = rng.normal(size=(n, d)) + _centres(rng, k + 1, d, rng.uniform(4, 6))[truth] * (k > 1)
    answers = np.rint((top + 1) / 2 + top / 5 * latent / latent.std()).clip(1, top)
    heaps = np.array([1, (top + 1) // 2, top])
    nearest = heaps[np.abs(answers[..., None] - heaps).argmin(axis=2)]
    return np.where(rng.random((n, d)) < rng.uniform(0.2, 0.6), nearest, answers), truth


def long_cloud_and_far_rows(rng):
    """A cloud that BIC would slice, beside a few rows that lie far from all of it."""
    values, truth = map(np.asarray, long_cloud(rng))
    values, truth = values[:3000], truth[:3000]
    shape = int(len(truth) * rng.uniform(0.015, 0.08)), values.shape[1]
    far = values.mean(axis=0) + values.std(axis=0) * rng.normal(log_uniform(rng, 8, 50), 0.5, shape)
    frame, truth = pl.DataFrame(np.r_[values, far]), np.r_[truth, np.ones(len(far), dtype=int)]
    marks = np.array(list("abcd"))[2 * truth + rng.integers(2, size=len(truth))]
    return frame.with_columns(mark=marks) if rng.random() < 0.5 else frame, truth


def _latent_groups(rng, n, d):
    """Correlated normal groups, or half of the time one, on the scale of one group's deviation."""
    k = rng.choice([1, 1, 1, 2, 2, 3, 4]) if d > 2 else rng.integers(1, 3)
    truth, values = _groups(rng, n, k), cloud(rng, "normal", n, d)
    return values + (_centres(rng, k, d, rng.uniform(4.5, 8))[truth] if k > 1 else 0), truth


def amounts_and_counts(rng):
    """As of customers: each column is skewed, and its groups differ by a factor."""
    n, d = log_uniform(rng, 300, 8000), rng.integers(3, 8)
    latent, truth = _latent_groups(rng, n, d)
    columns = {}
    for j, z in enumerate(latent.T):
        sizes = np.exp(rng.uniform(0.35, 0.7) * z)
        columns[f"c{j}"] = (
            (50 * sizes).round(2),
            np.ceil(rng.uniform(10, 60) * sizes),
            rng.integers(2) + rng.poisson(rng.uniform(5, 20) * sizes),
        )[rng.integers(3)]
    for j in range(rng.integers(3)):
        columns[f"flat{j}"] = rng.integers(1, rng.integers(20, 120), n)
    return pl.DataFrame(columns), truth


def coarse_grid(rng):
    """So many rows, so coarsely recorded, that most of them have copies."""
    latent, truth = _latent_groups(rng, log_uniform(rng, 1000, 20000), rng.integers(2, 6))
    return (latent * rng.uniform(1.2, 2.5)).round() * rng.choice([0.5, 1, 5]) + 100, truth


def round_numbers(rng):
    """Whole numbers, of which many are rounded to a multiple of 5 or 10."""
    latent, truth = _latent_groups(rng, log_uniform(rng, 300, 10000), rng.integers(2, 9))
    values = 200 + latent * rng.uniform(7, 15, latent.shape[1])
    share, drawn = rng.uniform(0.3, 0.9), rng.random(values.shape)
    steps = np.where(drawn > share, 1, np.where(drawn > share * rng.uniform(0.4, 1), 5, 10))
    return (values / steps).round() * steps, truth


def beyond_limits(rng):
    """Up to a third of each column is censored, or written as its limit, half of that, or 0."""
    latent, truth = _latent_groups(rng, log_uniform(rng, 200, 3000), rng.integers(3, 11))
    values = np.exp(3 + rng.uniform(0.1, 0.7) * latent).round(2)
    limits = np.array([np.quantile(column, rng.uniform(0.03, 0.35)) for column in values.T])
    written = [np.char.add("<", limits.astype(str)), limits, limits / 2, 0 * limits][
        rng.integers(4)
    ]
    return np.where(values < limits, written, values.astype(written.dtype)), truth


def many_holes(rng):
    """Up to 40% of the cells are blank: at random, in sets of columns, or where values are high."""
    values, truth = _latent_groups(rng, log_uniform(rng, 200, 5000), log_uniform(rng, 3, 16))
    (n, d), share = values.shape, rng.uniform(0.15, 0.4)
    blank = (
        rng.random((n, d)) < share,
        (rng.random((n, 3)) < share)[:, np.arange(d) % 3],
        (rng.random((n, d)) < 2 * share) & (values > np.median(values, axis=0)),
    )[rng.choice([0, 0, 1, 2])]
    kept = ~blank.all(axis=1)
    return np.where(blank, np.nan, values.round(2))[kept], truth[kept]


def correlated_counts(rng):
    """Small counts that rise and fall together, most often with no groups."""
    latent, truth = _latent_groups(rng, log_uniform(rng, 300, 10000), rng.integers(4, 11))
    shared = rng.uniform(0, 1.2) * rng.normal(size=(len(truth), 1))
    return rng.poisson(np.exp(rng.uniform(0, 1.5) + 0.5 * (latent + shared)).clip(max=1e4)), truth


#: Normal groups, or one, in the ways that real values are recorded.
RECORDINGS = {
    amounts_and_counts: 60,
    coarse_grid: 36,
    beyond_limits: 40,
    many_holes: 60,
    correlated_counts: 40,
    round_numbers: 36,
}
#: Each with the number of its tables in a set.
GENERATORS = {
    one_cloud: 130,
    one_cloud_of_any_columns: 40,
    shaped_groups: 70,
    named_shapes: 75,
    moons_or_rings: 24,
    troubled: 70,
    among_noise: 14,
    wide_groups: 12,
    long_and_wide: 50,
    counts_of_any_depth: 14,
    latent_classes: 24,
    scored_items: 14,
    small_far_group: 32,
    crossed_by_a_category: 50,
    unrelated_levels: 24,
    near_and_far: 50,
    few_items: 30,
    one_group_of_zeros: 14,
    long_cloud: 36,
    plain_normal: 80,
    heaped_answers: 28,
    long_cloud_and_far_rows: 80,
    **RECORDINGS,
}
NAMES = [f"{make.__name__}-{i}" for make, count in GENERATORS.items() for i in range(count)]


def planted(name):
    """The rows and their groups, for one of `NAMES`, or for any other number after the dash."""
    kind, number = name.split("-")
    place, make = next(pair for pair in enumerate(GENERATORS) if pair[1].__name__ == kind)
    rows, truth = make(np.random.default_rng((place, int(number))))
    return pl.DataFrame(rows), truth
