"""Generated cohorts, regressions and batches, on which automatic choices are fitted and measured.

Most depart from the model as real tables do. A generator takes a random state and a list, to which
it adds the departures that it drew. It returns the rows, their classes, and the options of the fit.
"""

import numpy as np
import polars as pl
from planted_tables import log_uniform

from mixtura.analysis.agreement import adjusted_rand

#: Half of the tables follow the model. In the others each departure has this chance.
_CHANCE = 0.3
_SCALE = np.array(["never", "sometimes", "often", "always"])
_FORMS = "onset", "peak", "decay", "turn"


def _classes(rng, n):
    """The count, each row's class, and a factor on the gaps. A rare class needs wider ones."""
    count = rng.choice(8, p=[0.3, 0.24, 0.23, 0.11, 0.05, 0.03, 0.02, 0.02]) + 1
    count = min(count, max(2, n // 15))
    shares = rng.dirichlet([rng.choice([4, 20])] * count)
    if rare := count > 1 and n > 150 and rng.random() < 0.2:
        shares[0] = max(rng.uniform(0.01, 0.06), 10 / n)
    return count, rng.choice(count, n, p=shares / shares.sum()), 1 + 0.6 * rare


def _centres(rng, count, d, gap):
    """Points whose nearest two lie `gap` apart. One time in four they lie on a line."""
    if count == 1:
        return np.zeros((1, d))
    tries = rng.normal(size=(8, count, d))
    if rng.random() < 0.25:
        tries = (np.arange(count)[:, None] + 0.1 * tries[..., :1]) * tries[:, :1]
    gaps = np.linalg.norm(tries[:, :, None] - tries[:, None], axis=3) + np.diag([np.inf] * count)
    best = (gaps.min(axis=(1, 2)) / tries.std(axis=1).sum(axis=1)).argmax()
    return (tries[best] - tries[best].mean(axis=0)) * gap / gaps[best].min()


def _departing(rng, departures):
    chance = rng.choice([0, _CHANCE])

    def departs(name, factor=1):
        drawn = bool(rng.random() < chance * factor)
        departures.extend([name] * drawn)
        return drawn

    return departs


def _skewed(rng, normal):
    spread = rng.uniform(0.3, 0.8)
    values = np.exp(spread * normal)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _correlated(rng, n, m, correlation):
    return correlation**0.5 * rng.normal(size=(n, 1)) + rng.normal(
        0, (1 - correlation) ** 0.5, (n, m)
    )


def _response(rng, kind, mean, noise):
    """A column of numbers (n), amounts (a), counts (c), or yes and no (y)."""
    if kind == "c":
        return rng.poisson(np.exp(rng.uniform(0.3, 2.5) + (mean / 3).clip(-5, 4)))
    if kind == "y":
        return np.where(mean + rng.logistic(size=len(mean)) > 0, "yes", "no")
    values = mean + noise
    if kind == "a":
        return 100 * np.exp(values / values.std() * rng.uniform(0.3, 1.2))
    return values + rng.choice([0, 8]) * values.std()


def _visits(rng, n):
    """Each visit's subject and time, from −1 to 1."""
    most = rng.integers(3, 13)
    times = np.tile(np.linspace(-1, 1, most), (n, 1))
    if rng.random() < 0.5:
        times = np.sort(rng.uniform(-1, 1, (n, most)), axis=1)
    kept = np.arange(most) < rng.integers(rng.choice([2, most]), most + 1, n)[:, None]
    return np.nonzero(kept)[0], times[kept]


def cohort(rng, departures):
    departs, n = _departing(rng, departures), log_uniform(rng, 12, 1200)
    (count, classes, wider), (owners, t) = _classes(rng, n), _visits(rng, n)
    kinds = rng.choice([*"nacy"], rng.choice([1, 1, 1, 2, 3, 5]), p=[0.55, 0.15, 0.17, 0.13])
    m, correlation = len(kinds), rng.choice([0, rng.uniform(0.2, 0.7)])
    effects = np.hstack([_correlated(rng, n, m, correlation) for _ in range(2)])
    if departs("skewed subjects"):
        effects = _skewed(rng, effects)
    if departs("long-tailed subjects", 0.6):
        effects *= 0.8 / np.sqrt(rng.chisquare(5, (n, 1)) / 5)
    spreads = np.repeat([rng.choice([0, 1, 1, 1]), rng.choice([0, 0.5, 1])], m)
    discrete = np.tile(np.isin(kinds, [*"cy"]), 2)
    if discrete.any() and not departs("personal counts or answers", 2.5):
        spreads = spreads * ~discrete
    noise_size, per_subject = log_uniform(rng, 10, 150) / 100, len(t) / n
    errors = np.where(discrete, 2.2, noise_size) ** 2 / per_subject * np.repeat([1, 3], m)
    centres = _centres(rng, count, 2 * m, wider * rng.uniform(3, 8)) * np.sqrt(spreads**2 + errors)
    levels, slopes = np.split((centres[classes] + spreads * effects)[owners], 2, axis=1)
    means = levels + slopes * t[:, None]
    means += rng.choice([0, 0, 1]) * rng.normal(size=(count, m))[classes[owners]] * t[:, None] ** 2
    if departs("a course beyond a cubic", 0.6):
        means += rng.normal(0, 6, m) * np.exp(-rng.uniform(2, 6) * (t[:, None] + 1))
    if departs("personal bends", 1.3):
        means += rng.normal(0, 1, (n, m))[owners] * t[:, None] ** 2
    noise = _correlated(rng, len(t), m, 0.5 * (m > 1 and departs("correlated noise")))
    if departs("serial noise", 0.6):
        for _ in range(3):
            noise[1:] += (owners[1:] == owners[:-1])[:, None] * noise[:-1]
        noise /= noise.std()
    if departs("long-tailed noise"):
        noise /= np.sqrt(rng.chisquare(4, noise.shape) / 3)
    if departs("noise that grows with time", 0.6):
        noise *= np.exp(0.8 * t[:, None] - 0.2)
    if departs("noisier subjects"):
        noise *= np.exp(rng.normal(0, 0.4, (n, 1)))[owners]
    noise *= (
        noise_size * np.exp(rng.choice([0, 0, 0.3]) * rng.normal(size=count))[classes[owners], None]
    )
    columns = {"id": owners, "t": 5 * (t + 1)}
    for j, kind in enumerate(kinds):
        columns[f"{kind}{j}"] = _response(rng, kind, means[:, j], noise[:, j])
    if kinds[0] == "n" and departs("a ceiling", 0.4):
        columns["n0"] = columns["n0"].clip(max=np.quantile(columns["n0"], rng.uniform(0.75, 0.97)))
    if rng.random() < 0.3:
        tie = 0.6 * departs("constants that follow the levels", 2.5)
        age = tie * effects[:, 0] + rng.normal(size=count)[classes] + 0.8 * rng.normal(size=n)
        sex = rng.choice(["f", "m"], n)
        columns |= {"age": (55 + 9 * age).round()[owners], "sex": sex[owners]}
    return pl.DataFrame(columns), classes[owners], {"subject": "id", "time": "t"}


def accounts(rng, departures):
    """Periodic counts, amounts and answers of customers or patients. Some subjects are high in all
    columns, and so may some periods be, and no model holds that."""
    n, m = log_uniform(rng, 50, 600), rng.integers(2, 6)
    (count, classes, wider), (owners, t) = _classes(rng, n), _visits(rng, n)
    departures.append("subjects who are high in all columns")
    effects = [_correlated(rng, n, m, rng.uniform(0.3, 0.95)) for _ in range(2)]
    spreads = np.repeat([rng.uniform(1, 2.5), rng.choice([0, 0, 0.7])], m)
    errors = 2.2**2 * n / len(t) * np.repeat([1, 3], m)
    centres = _centres(rng, count, 2 * m, wider * rng.uniform(4, 8)) * np.sqrt(spreads**2 + errors)
    levels, slopes = np.split((centres[classes] + spreads * np.hstack(effects))[owners], 2, axis=1)
    means = levels + slopes * t[:, None] + rng.choice([0, 1]) * rng.normal(size=(len(t), 1))
    columns = {"id": owners, "t": 5 * (t + 1), "c0": _response(rng, "c", means[:, 0] - 2, None)}
    for j, kind in enumerate(rng.choice([*"ncy"], m - 1), 1):
        columns[f"{kind}{j}"] = _response(rng, kind, means[:, j], rng.normal(0, 1.5, len(t)))
    if rng.random() < 0.4:
        prices = 30 * np.exp(rng.normal(0, 0.3, n)[owners] + rng.normal(0, 0.3, len(t)))
        columns["spend"] = (columns["c0"] * prices).round(2)
    return pl.DataFrame(columns), classes[owners], {"subject": "id", "time": "t"}


def regressions(rng, departures):
    departs, n = _departing(rng, departures), log_uniform(rng, 50, 3000)
    (count, classes, wider), p = _classes(rng, n), rng.choice([1, 1, 1, 2, 3])
    x = rng.choice([rng.uniform(-1.7, 1.7, (n, p)), rng.normal(size=(n, p))])
    kinds = rng.choice([*"nac"], rng.choice([1, 1, 1, 2, 4]), p=[0.7, 0.1, 0.2])
    m, design = len(kinds), np.c_[np.ones(n), x]
    # The lines may cross, run side by side, or fan out from a point.
    free = rng.choice([np.ones(1 + p), np.ones(1 + p), np.eye(1 + p)[0], 1 - np.eye(1 + p)[0]])
    centres = np.zeros((count, m, 1 + p))
    gap = wider * log_uniform(rng, 25, 100) / 10
    centres[..., free > 0] = _centres(rng, count, m * int(free.sum()), gap).reshape(count, m, -1)
    centres[..., 0] += rng.choice([0, 1.7]) * centres[..., 1] * (not free[0])
    means = np.einsum("imp,ip->im", (centres + rng.normal(0, 2, (m, 1 + p)))[classes], design)
    if departs("a bent line", 0.6):
        means += rng.normal(0, 0.7, m) * x[:, :1] ** 2
    noise = _correlated(
        rng, n, m, rng.uniform(0.4, 0.9) * (m > 1 and departs("correlated noise", 2.5))
    )
    if departs("skewed noise"):
        noise = _skewed(rng, noise)
    if departs("long-tailed noise"):
        noise /= np.sqrt(rng.chisquare(freedom := rng.integers(3, 6), (n, 1)) / (freedom - 1))
    if departs("fanning noise"):
        noise *= np.exp(rng.uniform(0.3, 0.7) * x[:, :1] - 0.2)
    noise *= np.exp(rng.choice([0, 0.3]) * rng.normal(size=count))[classes, None]
    if "c" in kinds and departs("overdispersed counts", 2.5):
        means[:, kinds == "c"] += rng.uniform(0.7, 1.8) * noise[:, kinds == "c"]
    columns = {f"x{j}": 5 + 2 * x[:, j] for j in range(p)}
    options = {"predictors": [*columns]}
    for j, kind in enumerate(kinds):
        columns[f"{kind}{j}"] = _response(rng, kind, means[:, j], noise[:, j])
    return pl.DataFrame(columns), classes, options


def answers(rng, departures):
    """Latent classes of yes or no, which depend on an age too; or of answers given repeatedly."""
    departs, n = _departing(rng, departures), log_uniform(rng, 200, 2000)
    (count, classes, wider), m = _classes(rng, 100), rng.integers(5, 13)
    classes = rng.choice(classes, n)
    leanings = rng.normal(0, wider * rng.uniform(1.2, 2.2), (count, m))[classes]
    if departs("a personal leaning", 1.5):
        leanings += rng.normal(0, rng.uniform(0.4, 0.9), (n, 1))
    if rng.random() < 0.4:
        owners, options = np.arange(n).repeat(rng.integers(2, 6, n)), {"subject": "id"}
        columns, leanings = {"id": owners}, leanings[owners, : 2 + m // 3]
    else:
        owners, age = np.arange(n), rng.normal(size=n)
        columns, options = {"age": 50 + 10 * age}, {rng.choice(["adjust", "predictors"]): "age"}
        leanings += np.outer(age, rng.normal(0, 0.6, m))
    columns |= {f"y{j}": _response(rng, "y", mean, None) for j, mean in enumerate(leanings.T)}
    return pl.DataFrame(columns), classes[owners], options


def _curve(form, t, timing, pace):
    """From 0 to about 1, over times from −1 to 1."""
    late = (t - timing) * pace
    return {
        "onset": 1 / (1 + np.exp(-5 * late)),
        "peak": np.exp(-((2.5 * late) ** 2)),
        "decay": np.exp(-2.5 * (t + 1) * pace * np.exp(-2 * timing)),
        "turn": late.clip(0),
    }[form]


def curves(rng, departures):
    """Growth, peaks, recoveries and declines. Subjects differ in size, timing and pace, which no
    normal random effect holds exactly."""
    departs, n = _departing(rng, departures), log_uniform(rng, 40, 700)
    count, classes, wider = _classes(rng, min(n, 75))
    classes, most = rng.choice(classes, n), log_uniform(rng, 5, 30)
    times = 2 * np.linspace(0, 1, most) ** rng.choice([1, 1, 1.7]) - 1
    kept = np.cumprod(rng.random((n, most)) > rng.choice([0, 0.3]) / most, axis=1) > 0
    kept[:, 0] = True
    owners, t = np.nonzero(kept)[0], np.tile(times, (n, 1))[kept]
    t = (t + rng.choice([0, 0.4]) / most * rng.normal(size=len(t))).clip(-1)
    departures.append("personal timing")
    # Of the level, the log of the size, the timing and the log of the pace.
    spreads = rng.uniform([0.02, 0.03, 0.02, 0.02], [0.15, 0.2, 0.13, 0.2])
    noise_size, form = (
        log_uniform(rng, 20, 200) / 1000,
        rng.choice(_FORMS),
    )
    errors = np.hypot(spreads, noise_size * np.array([2, 4, 2.5, 0]) / most**0.5)[:3]
    traits = spreads * rng.normal(size=(n, 4))
    traits[:, :3] += (_centres(rng, count, 3, wider * rng.uniform(4.5, 8)) * errors)[classes]
    level, size, timing, pace = traits[owners].T
    means = level + np.exp(size) * _curve(form, t, timing.clip(-0.8, 0.8), np.exp(pace))
    noise = noise_size * rng.normal(size=len(t))
    if departs("noisier subjects"):
        noise *= np.exp(rng.normal(0, 0.3, n))[owners]
    if departs("noise that grows with the level"):
        noise *= np.sqrt(0.2 + 1.5 * (means - means.min()) / np.ptp(means))
    values = 30 * (means + noise - np.quantile(means, 0.03)) + rng.choice([0, 15])
    values = values.clip(0).round() if departs("a score with a floor") else values
    rows = pl.DataFrame({"id": owners, "t": (5 * (t + 1)).round(2), "n0": values})
    return rows, classes[owners], {"subject": "id", "time": "t"}


def shapes(rng, departures):
    """Classes whose courses differ in kind, on top of one that all share. Subjects may enter late
    or leave early, and so show little of theirs."""
    departs, n = _departing(rng, departures), log_uniform(rng, 80, 1200)
    count, most = rng.choice(6, p=[0.3, 0.2, 0.25, 0.15, 0.06, 0.04]) + 1, log_uniform(rng, 6, 26)
    shares = rng.dirichlet([8] * count) + np.eye(count)[0] * rng.choice([0, 1])
    classes = rng.choice(count, n, p=shares / shares.sum())
    stays = np.cumprod(rng.random((n, most)) > rng.choice([0, 0.3, 0.6]) / most, axis=1) > 0
    entries = rng.integers(1 + rng.choice([0, 0, most // 3]), size=(n, 1))
    kept = (stays | (np.arange(most) == entries)) & (np.arange(most) >= entries)
    times = 2 * np.linspace(0, 1, most) ** rng.choice([1, 1, 1.7]) - 1
    owners, t = np.nonzero(kept)[0], np.tile(times, (n, 1))[kept]
    departures.append("personal timing")
    # Of the level, the log of the size, the timing and the log of the pace.
    spreads = rng.uniform([0.03, 0.03, 0, 0], [0.4, 0.2, 0.16, 0.2])
    level, size, timing, pace = (spreads * rng.normal(size=(n, 4)))[owners].T
    forms, means = rng.permutation([*_FORMS] * 2), level
    heights = rng.permutation([1, -1] * 4) * rng.uniform(0.7, 1.4, 8)
    heights[0] *= count == 1 or rng.random() < 0.4
    for k in range(count):
        course = _curve(
            forms[k], t, timing + rng.uniform(-0.4, 0.4), np.exp(pace) * rng.uniform(0.8, 1.8)
        )
        means = means + (classes[owners] == k) * heights[k] * np.exp(size) * course
    means += rng.choice([0, 1.5]) * _curve(rng.choice(_FORMS), t, rng.uniform(-0.5, 0), 2)
    noise = log_uniform(rng, 15, 350) / 1000 * rng.normal(size=len(t))
    if departs("noisier subjects"):
        noise *= np.exp(rng.normal(0, 0.3, n))[owners]
    values = 20 * (means + noise - means.min()) + 15
    rows = pl.DataFrame({"id": owners, "t": (5 * (t + 1)).round(2), "n0": values})
    return rows, classes[owners], {"subject": "id", "time": "t"}


def symptoms(rng, departures):
    """One or two answers or small counts at each visit, to which subjects lean very differently."""
    departs, n = _departing(rng, departures), log_uniform(rng, 50, 1000)
    count = rng.choice(4, p=[0.5, 0.2, 0.2, 0.1]) + 1
    classes, (owners, t) = rng.choice(count, n, p=rng.dirichlet([10] * count)), _visits(rng, n)
    columns = {"id": owners, "t": 5 * (t + 1)}
    for j, kind in enumerate(rng.choice([*"yyysc"], rng.choice([1, 1, 1, 2]))):
        spreads = np.array([rng.choice([0, 1, 2, 3]), 0.7 * departs("personal slopes", 2)])
        errors = np.hypot(spreads, 2.2 * np.sqrt(n / len(t) * np.array([1, 3])))
        centres = _centres(rng, count, 2, rng.uniform(3, 5)) * errors + rng.normal(size=2)
        level, slope = (centres[classes] + spreads * rng.normal(size=(n, 2)))[owners].T
        means = level + slope * t
        steps = np.digitize(means + rng.logistic(size=len(t)), [-1.5, 0, 1.5])
        columns[f"{kind}{j}"] = _SCALE[steps] if kind == "s" else _response(rng, kind, means, None)
    return pl.DataFrame(columns), classes[owners], {"subject": "id", "time": "t"}


def panels(rng, departures):
    """Subjects who answer to prices, doses or offers, most often with slopes of their own."""
    departs, n = _departing(rng, departures), log_uniform(rng, 30, 500)
    (count, classes, wider), p = _classes(rng, n), rng.integers(1, 5)
    owners = np.arange(n).repeat(most := log_uniform(rng, 6, 50))
    x = np.where(rng.random(p) < 0.4, np.sign(x := rng.normal(size=(len(owners), p))), x)
    kind, effects = rng.choice([*"nnnac"]), rng.normal(size=(n, 1 + p))
    spreads = np.r_[rng.uniform(0.3, 1), rng.choice([0, 1, 1]) * rng.uniform(0.1, 0.6, p)]
    if departs("skewed subjects"):
        effects = _skewed(rng, effects)
    errors = np.hypot(spreads, most**-0.5)
    centres = _centres(rng, count, 1 + p, wider * rng.uniform(4, 8)) * errors + rng.normal(
        size=1 + p
    )
    means = np.vecdot((centres[classes] + spreads * effects)[owners], np.c_[np.ones(len(x)), x])
    noise = rng.normal(size=len(x))
    if departs("noisier subjects"):
        noise *= np.exp(rng.normal(0, 0.3, n))[owners]
    columns = {f"x{j}": 5 + x[:, j] for j in range(p)}
    options, values = (
        {"subject": "id", "predictors": [*columns]},
        _response(rng, kind, means, noise),
    )
    if kind == "a" and rng.random() < 0.5:
        values *= rng.normal(1, 1.5, count)[classes[owners]] + rng.logistic(size=len(x)) > 0
    return pl.DataFrame({"id": owners, **columns, f"{kind}0": values}), classes[owners], options


GENERATORS = (cohort, regressions) * 3 + (shapes,) * 2
GENERATORS += answers, accounts, curves, symptoms, panels


def planted(number):
    """The rows, their classes, the options of the fit, and the departures from the model."""
    departures = []
    generator = GENERATORS[number % len(GENERATORS)]
    return *generator(np.random.default_rng(number), departures), departures


def index(classes, labels):
    """The adjusted Rand index; for one class, whether it is left whole."""
    return float(np.ptp(labels) == 0) if np.ptp(classes) == 0 else adjusted_rand(classes, labels)


def batches(number):
    """Groups under the shifts of batches, and perhaps of age. Returns the rows, the same without
    the shifts, their groups, and how the groups are spread over the batches."""
    rng = np.random.default_rng((number, 1))
    m, d, count = log_uniform(rng, 2, 40), log_uniform(rng, 2, 30), rng.integers(1, 6)
    n, spread = log_uniform(rng, max(300, 40 * m), 3000), ("even", "uneven", "lopsided")[number % 3]
    batch, age = rng.integers(m, size=n), rng.normal(size=n)
    shares = rng.dirichlet([{"even": 1000, "uneven": 2, "lopsided": 0.5}[spread]] * count, m)
    shares = 0.85 * shares + 0.15 / count
    groups = (rng.random((n, 1)) > shares.cumsum(axis=1)[batch, :-1]).sum(axis=1)
    noise = _correlated(rng, n, d, rng.choice([0, 0.4]))
    noise = _skewed(rng, noise) if rng.random() < 0.3 else noise
    values = _centres(rng, count, d, rng.uniform(5, 9))[groups] + noise
    shifts, aged = rng.normal(0, rng.choice([1, 3, 6]), (m, d))[batch], rng.random() < 0.3
    shifted = values + shifts + aged * np.outer(age, rng.normal(size=d))
    if rng.random() < 0.3:
        values, shifted = (50 * np.exp(part / 4) for part in (values, shifted))
    terms = {"batch": np.char.add("b", batch.astype(str))} | ({"age": 50 + 9 * age} if aged else {})
    return pl.DataFrame(shifted).with_columns(**terms), values, groups, spread
