"""Named numbers that speak for or against each candidate, and for there being groups at all.

None of them sees a label. `coefficients.csv` says what each means, and how much it counts. Logs,
roots, arcsinh and tanh keep one extreme table from setting a coefficient.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from mixtura.arrays import Floats, Ints
from mixtura.columns.outliers import SMALLEST_GROUP
from mixtura.compute.threads import thread_map
from mixtura.search.agreement import rand_indices
from mixtura.search.pool import COLUMNS, SOURCES, FitRecord, Pool
from mixtura.selection.outline import outline
from mixtura.selection.separation import borders, tightness, valleys

type Named = dict[str, Floats]
#: Fewer rows are a speck, and no group.
_FEWEST = SMALLEST_GROUP - 0.5


class Evidence(NamedTuple):
    """On the C partitions of a pool that have several clusters."""

    counts: Ints  #: (C,)
    agreement: Floats  #: (C, C), adjusted Rand indices
    on_partitions: Named  #: (C,) each
    on_table: dict[str, float]


def weigh_up(pool: Pool, threads: int = 1) -> Evidence:
    with_all = rand_indices(pool.partitions, pool.weights)[1:]
    several = np.array(pool.partitions[1:])
    agreement, counts = with_all[:, 1:], several.max(axis=1) + 1
    weights = pool.weights / pool.weights.mean()
    sizes = np.array([np.bincount(p, weights, counts.max()) for p in pool.partitions[1:]], float)
    sizes[sizes == 0] = np.nan
    on_mixtures, gains = _of_mixtures(pool, counts, with_all)
    found = _of_sizes(counts, sizes) | _of_agreement(pool, agreement) | on_mixtures
    found |= _of_gaps(pool, several, sizes, agreement, threads)
    likelihoods = np.array(
        [tightness(view.blurred, weights, several) for view in pool.views.values()]
    )
    likelihoods -= found["entropy"]
    shortfalls = likelihoods - likelihoods.max(axis=1, keepdims=True)
    found["likelihood"] = np.arcsinh(3 * shortfalls).mean(axis=0)
    return Evidence(counts, agreement, found, _on_table(pool, found, sizes) | gains)


def _above(values: Floats, threshold: float, doubt: float) -> Floats:
    """A comparison that goes smoothly from 0 to 1, so that sampling noise of the size of `doubt`
    cannot flip it."""
    return expit((values - threshold) / doubt)


def _trusted(pool: Pool) -> list[bool]:
    """The views in which lumps are a sign of groups. Any category makes lumps of its own."""
    return [name == "measured" or "measured" not in pool.views for name in pool.views]


def _of_sizes(counts: Ints, sizes: Floats) -> Named:
    total = np.nansum(sizes[0])
    return {
        "log_count": np.log(counts),
        "entropy": np.nansum(entr(sizes / total), axis=1),
        "largest_share": np.nanmax(sizes, axis=1) / total,
        "evenness": np.log(np.nanmin(sizes, axis=1) * counts / total),
    }


def _of_agreement(pool: Pool, agreement: Floats) -> Named:
    finds = np.zeros((len(SOURCES), len(pool.partitions)))
    for place, source in pool.finds:
        finds[SOURCES.index(source), place] += 1
    finds = finds[:, 1:]
    total, by_source = finds.sum(axis=0), finds @ agreement / finds.sum(axis=1)[:, None].clip(1)
    named = {f"with_{source}": mean for source, mean in zip(SOURCES, by_source, strict=True)}
    return named | {"agreement": agreement @ total / total.sum()}


def _of_mixtures(pool: Pool, counts: Ints, agreement: Floats) -> tuple[Named, dict[str, float]]:
    """On average over those of the columns, or else of the views. `agreement` is (C, 1 + C)."""

    def of_view(mixtures: list[FitRecord]) -> tuple[Named, dict[str, float]]:
        several = [mixture for mixture in mixtures if mixture.n_components > 1] or mixtures
        _, sizes, bic, icl, places = (np.array(part) for part in zip(*several, strict=True))
        alone = min(
            (mixture.bic for mixture in mixtures if mixture.n_components == 1), default=bic.max()
        )
        excess = np.log(counts / sizes[bic.argmin()])
        icl_gain = ((alone - icl) / np.log(sizes.clip(2))).max() / pool.weights.sum()
        return {
            "with_bic": agreement[:, places[bic.argmin()]],
            "with_icl": agreement[:, places[icl.argmin()]],
            "over_bic": excess.clip(0),
            "under_bic": (-excess).clip(0),
        }, {
            "bic_verdict": np.tanh((alone - bic.min()) / 20),
            "icl_gain": np.arcsinh(2.5 * icl_gain),
        }

    views = {mixture.view for mixture in pool.mixtures}
    wanted = sorted({COLUMNS, "measured"} & views or views)
    parts = [of_view([m for m in pool.mixtures if m.view == view]) for view in wanted]
    named, gains = zip(*parts or [of_view([FitRecord("", 1, 0, 0, 0)])], strict=True)
    return (
        {name: np.mean([part[name] for part in named], axis=0) for name in named[0]},
        {name: float(np.mean([part[name] for part in gains])) for name in gains[0]},
    )


def _of_gaps(pool: Pool, several: Ints, sizes: Floats, agreement: Floats, threads: int) -> Named:
    """Arrays are (views, C, clusters) at first, with NaN beyond a partition's clusters."""
    weights, counts = pool.weights / pool.weights.mean(), several.max(axis=1) + 1

    def in_view(name: str) -> Floats:
        # A discriminant needs some eight rows for each of its columns.
        points = np.ascontiguousarray(pool.views[name].blurred[:, : max(2, len(weights) // 8)])
        links = np.ascontiguousarray(pool.graphs[name].neighbours), pool.graphs[name].sparseness
        return np.hstack([valleys(points, weights, several), borders(*links, weights, several)])

    measures = np.array(thread_map(in_view, [*pool.views], threads)).transpose(2, 0, 1, 3)
    floors, depths, distances, leaving, bordering, prominences, thinnings = measures
    # Normal groups three standard deviations apart have a floor of 0.7, and a chain is cut through
    # some fifteen links. Discrete columns break a graph whether or not there are groups.
    valley = (1 - _above(floors, 0.68, 0.1)) * _above(depths, 1.5, 1 / 3)
    gap = (1 - _above(bordering * sizes * pool.graphs["scaled"].neighbours.shape[1], 3, 1)) * (
        sizes > _FEWEST
    )
    gap *= 1 if "measured" in pool.views else 1 - pool.discrete
    trusted = _trusted(pool)
    parted = np.maximum(valley, gap)[trusted].max(axis=0)
    apart = np.nanmin(parted, axis=1)
    # Normal groups 3.5 standard deviations apart overlap by 4%, and show only a shallow valley.
    nearest, shallowest = (np.nanmin(m[trusted].max(axis=0), axis=1) for m in (distances, depths))
    distant = np.maximum(_above(nearest, 3.5, 1 / 4) * _above(shallowest, 0.4, 1 / 3), apart)
    finest = (apart * np.log(counts)).argmax()
    return {
        "floor": np.nanmax(floors.clip(max=1), axis=2).mean(axis=0),
        "depth": np.log1p(np.nanmin(depths, axis=2)).mean(axis=0),
        "distance": np.log(np.nanmin(distances, axis=2).clip(0.5, 12)).mean(axis=0),
        "prominence": np.log1p(np.nanmin(prominences, axis=2).clip(0, 8)).mean(axis=0),
        "thinning": np.tanh(np.nanmin(thinnings, axis=2)).mean(axis=0),
        "worst_cut": np.sqrt(np.nanmax(leaving, axis=2).clip(0)).mean(axis=0),
        "borders": np.nanmean(np.sqrt(bordering), axis=2).mean(axis=0),
        "apart": apart,
        "log_fused": np.log1p(np.nansum(1 - parted, axis=1)),
        "with_finest": agreement[:, finest] * apart[finest],
        "distant": distant,
        "finest_distant": distant * (1 - (distant * (counts > counts[:, None])).max(axis=1)),
    }


def _on_table(pool: Pool, found: Named, sizes: Floats) -> dict[str, float]:
    """What kind of table it is, its outline, and the best that any of its partitions shows."""
    smallest, n_rows = np.nanmin(sizes, axis=1), len(pool.weights)

    def best(values: Floats, least_rows: float = _FEWEST) -> float:
        return float(values.max(where=smallest > least_rows, initial=values.min()))

    # Directions alone lie on a sphere, which has an outline of its own.
    outlines = [
        outline(view.blurred, pool.weights)
        for (name, view), trusted in zip(pool.views.items(), _trusted(pool), strict=True)
        if trusted and name != "angles"
    ]
    return max(outlines)._asdict() | {
        "constant": 1.0,
        "width": np.log(pool.n_columns / 20),
        "length": np.log(n_rows / 400),
        "discrete": pool.discrete,
        "all_discrete": float(pool.discrete == 1),
        "whole_numbers": float("shares" in pool.views),
        "few_columns": expit(-3 * np.log(pool.n_columns / 6.5)),
        "wide": float(all(source != COLUMNS for _, source in pool.finds)),
        "any_apart": float(found["apart"].max()),
        "any_floor": -best(-found["floor"]),
        "any_cut": float(found["worst_cut"].min()),
        "any_distance": best(found["distance"]),
        "any_thinning": best(found["thinning"], n_rows / 12),
    }
