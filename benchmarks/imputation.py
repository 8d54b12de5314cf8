"""Imputation beside its peers, on real tables with cells hidden. Prints Markdown.

    pip install ".[bench]"
    python benchmarks/imputation.py CACHE [--masks 4] [--processes 2]

CACHE is a folder that keeps the peers' results. Each table takes the four kinds of mask in turn,
starting at its own. Every imputer runs on one thread.
"""

import argparse
import json
import time
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import header, line
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import IterativeImputer, KNNImputer
from threadpoolctl import threadpool_limits

import mixtura
from mixtura.analysis.imputation import impute

CORPUS = Path(__file__).parent.parent.parent / "shared" / "corpus"
TABLES = {"numeric": 30, "mixed": 14, "categorical": 10, "wide": 4, "curves": 2, "counts": 2}
#: The share hidden, and whether that depends on other columns.
MASKS = [(0.1, False), (0.3, False), (0.1, True), (0.3, True)]
#: The forests would take hours on whole tables.
MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 600, 100, 20_000
#: A column with no more values than the first holds codes. Text with more than the second is left
#: out, since the peers need an indicator for each level.
MOST_CODES, MOST_LEVELS = 7, 12


def chosen_tables():
    index = pd.read_csv(CORPUS / "index.csv").drop_duplicates("study")
    index = index.iloc[np.argsort([zlib.crc32(name.encode()) for name in index["name"]])]
    usable = index[(index["rows"] >= 80) & (index["columns"] >= 4)]
    return {
        n: k for k, count in TABLES.items() for n in usable[usable["kind"] == k]["name"][:count]
    }


def table_of(name):
    """The table, and its columns of categories."""
    frame = pd.read_csv(CORPUS / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    frame = frame.drop(columns="truth").iloc[:, :MOST_COLUMNS]
    n_rows = min(len(frame), MOST_ROWS, MOST_CELLS // frame.shape[1])
    frame = frame.sample(n_rows, random_state=0).reset_index(drop=True)
    text, levels = ~frame.columns.isin(frame.select_dtypes("number")), frame.nunique()
    varied = frame.apply(lambda column: column.count() - column.value_counts().max() >= 5)
    frame = frame.loc[:, varied & ~(text & (levels > MOST_LEVELS)) & (frame.count() > n_rows / 2)]
    return frame, [c for c in frame if c in levels.index[text] or levels[c] <= MOST_CODES]


def mask_of(frame, share, dependent, rng):
    """Where it depends on other columns, a quarter of them stay whole, and set the odds."""
    if not dependent:
        return rng.random(frame.shape) < share
    whole = rng.permutation(frame.shape[1])[: -(-frame.shape[1] // 4)]
    ranks = frame.iloc[:, whole].rank(pct=True).fillna(0.5).to_numpy() - 0.5
    scores = ranks[:, rng.integers(len(whole), size=frame.shape[1])]
    chances = 2 * share * expit(6 * scores * rng.choice([-1, 1], frame.shape[1]))
    chances[:, whole] = 0
    return rng.random(frame.shape) < chances


def by_scikit_learn(make, given, categories):
    """Numbers are standardised, text becomes indicators, and a guess counts as the nearest code."""
    numbers = given.select_dtypes("number")
    centres, scales = numbers.mean(), numbers.std().replace(0, 1)
    parts = {name: (numbers[[name]] - centres[name]) / scales[name] for name in numbers}
    for name in given.columns.difference(numbers.columns):
        indicators = pd.get_dummies(given[name], dtype=float).mask(given[name].isna())
        parts[name] = indicators.iloc[:, int(indicators.shape[1] == 2) :]
    filled = make().fit_transform(np.hstack(list(parts.values())))
    edges, result = np.cumsum([part.shape[1] for part in parts.values()]), given.copy()
    for name, values in zip(parts, np.hsplit(filled, edges[:-1]), strict=True):
        levels = np.sort(given[name].dropna().unique())
        if name not in numbers:
            chances = values if values.shape[1] > 1 else np.c_[1 - values, values]
            result[name] = levels[chances.argmax(axis=1)]
            continue
        values = values * scales[name] + centres[name]
        nearest = levels[np.abs(values - levels).argmin(axis=1)]
        result[name] = nearest if name in categories else values[:, 0]
    return result


def by_miceforest(given, categories):
    """Without matching to donors, which adds noise that only multiple imputation wants."""
    import miceforest

    frame = given.astype(dict.fromkeys(categories, "category"))
    frame.columns = [f"c{j}" for j in range(frame.shape[1])]
    kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
    kernel.mice(2, num_threads=1)
    return kernel.complete_data().set_axis(given.columns, axis=1).astype(given.dtypes)


def forest():
    trees = ExtraTreesRegressor(20, max_features=0.5, random_state=0)
    return IterativeImputer(trees, max_iter=3, skip_complete=True, random_state=0)


PEERS = {
    "IterativeImputer": partial(by_scikit_learn, partial(IterativeImputer, skip_complete=True)),
    "extra trees": partial(by_scikit_learn, forest),
    "KNNImputer": partial(by_scikit_learn, KNNImputer),
    "miceforest": by_miceforest,
}


def scored(method, truth, categories, hidden):
    """The RMSE of the hidden numbers in standard deviations, and the share of categories wrong."""
    start = time.perf_counter()
    filled = method(truth.mask(hidden), categories)
    seconds, hidden = time.perf_counter() - start, truth.notna() & hidden
    numbers = truth.columns.difference(categories)
    errors = ((filled[numbers] - truth[numbers]) / truth[numbers].std()).to_numpy(float)
    squares = errors[hidden[numbers].to_numpy(bool)] ** 2
    wrong = (filled[categories] != truth[categories]).to_numpy()[hidden[categories].to_numpy(bool)]
    # Fewer cells than this would measure luck.
    return {
        "numbers": np.sqrt(squares.mean()) if len(squares) >= 30 else np.nan,
        "categories": (wrong.sum() + 0.5) / len(wrong) if len(wrong) >= 30 else np.nan,
        "seconds": seconds,
    }


def case(place, name, turn):
    truth, categories = table_of(name)
    share, dependent = MASKS[(place + turn) % len(MASKS)]
    rng = np.random.default_rng((place, turn))
    return truth, categories, mask_of(truth, share, dependent, rng), (share, dependent)


def by_mixtura(given, categories):
    return mixtura.MixtureImputer(n_jobs=1).fit_transform(given)


def coverage(truth, categories, hidden):
    """The hidden numbers inside their 95% intervals, and all of them."""
    fitted = mixtura.MixtureImputer(n_jobs=1).fit(truth.mask(hidden)).fitted_
    inside = [
        ((fill.lower <= values) & (values <= fill.upper))[~np.isnan(values)]
        for name, fill in impute(fitted, fitted.read(None, 1)).fills.items()
        if name not in categories and fill.numeric
        for values in [truth[name].to_numpy(float)[fill.rows]]
    ]
    inside = np.concatenate([[], *inside])
    return inside.mean() if len(inside) >= 100 else np.nan


def results_of(folder, place, name, turn):
    warnings.simplefilter("ignore")
    *trial, (share, dependent) = case(place, name, turn)
    about = {"table": name, "mask": f"{share:.0%}" + ", by other columns" * dependent}
    with threadpool_limits(1):
        by_mixtura(trial[0].mask(trial[2])[:40], [])  # loads the kernels
        found = {"mixtura": scored(by_mixtura, *trial) | {"coverage": coverage(*trial)}}
        for peer, method in PEERS.items():
            if not (path := folder / f"{name} {turn} {peer}.json").exists():
                path.write_text(json.dumps(scored(method, *trial)))
            found[peer] = json.loads(path.read_text())
    return [about | {"imputer": imputer} | figures for imputer, figures in found.items()]


def report(results, kinds):
    """Geometric means of mixtura's figures over each peer's, and over the best for each table."""
    wide = results.pivot(index=["table", "mask"], columns="imputer")
    header("Beside", "Error of numbers", "Error of categories", "Seconds")
    measures = [wide[measure] for measure in ("numbers", "categories", "seconds")]
    for title, peers in [*((peer, [peer]) for peer in PEERS), ("the best of them", [*PEERS])]:
        ratios = [np.log(m["mixtura"] / m[peers].min(axis=1)) for m in measures]
        line(title, *(f"{np.exp(ratio.mean()):.3f}" for ratio in ratios))
    beside = pd.concat([m["mixtura"] / m["extra trees"] for m in measures], axis=1).reset_index()
    beside = beside.assign(
        kind=beside["table"].map(kinds), cover=wide["coverage", "mixtura"].values
    )
    header("Beside extra trees", "Cases", "Numbers", "Categories", "Seconds", "Coverage")
    for title, part in [*beside.groupby("kind"), *beside.groupby("mask"), ("all", beside)]:
        means = np.exp(np.log(part[[0, 1, 2]]).mean())
        line(title, len(part), *(f"{x:.3f}" for x in (*means, part["cover"].mean())))
    for column, measure in enumerate(("numbers", "categories")):
        worst = beside.nlargest(3, column)
        print(
            f"Worst for {measure}:", dict(zip(worst["table"], worst[column].round(2), strict=True))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cache", type=Path)
    parser.add_argument("--masks", type=int, default=1, help="for each table, up to 4")
    parser.add_argument("--processes", type=int, default=1)
    options, kinds = parser.parse_args(), chosen_tables()
    options.cache.mkdir(exist_ok=True)
    cases = [(*pair, turn) for pair in enumerate(kinds) for turn in range(options.masks)]
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as workers:
        found = workers.map(partial(results_of, options.cache), *zip(*cases, strict=True))
        results = pd.DataFrame([row for rows in found for row in rows])
    results.to_csv(options.cache / "results.csv", index=False)
    report(results, kinds)


if __name__ == "__main__":
    main()
