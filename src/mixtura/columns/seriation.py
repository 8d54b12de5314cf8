"""The order of the labels that several items share, from the joint answers alone.

Correspondence analysis of the items' cross-tables scores the labels, and a row's other answers
then give its position on each item, reverse-keyed or not. A step of the scale is chosen in a
narrow range of positions, and a label such as "not sure" anywhere.

`answers` is (rows, items, labels): 1 for the label that was chosen, and all 0 for a missing cell.
The limits below lie between what planted scales and planted nominal items give.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh, null_space
from scipy.special import ndtr, ndtri

from mixtura.arrays import Floats, Ints

#: Two axes are tried, since the first may be a response style, such as a taste for extremes.
_AXES = 2
#: The most labels that may lie off the scale, as "not sure" and "not applicable" do.
_MOST_OFF = 2
#: A step narrows its choosers' positions by at least this share of what a normal trait would.
_NARROWING = 0.6
#: The log-odds by which every label must be a step, and the chance that no two are swapped.
_CLEARLY_ON, _SURE = 1.5, 0.75
#: The share of the positions' variance that the labels must explain. Noise reaches about 0.1.
_WEAKEST = 0.13
#: Added to the diagonal of the items' correlations, which missing cells may leave singular.
_RIDGE = 0.2
_TINY = 1e-12


def scale_order(answers: Floats) -> Ints | None:
    """The labels on the scale, from one end to the other; None unless the answers show one."""
    n_labels = answers.shape[2]
    for axis in _axes(*_inertia(answers), np.ones((1, n_labels)))[1][:_AXES]:
        kept, scores = np.arange(n_labels), _Scaling(answers, axis).means
        while (scaling := _Scaling(answers[:, :, kept], scores)).links.any():
            odds = scaling.log_odds_off
            if odds.max() < -_CLEARLY_ON and scaling.is_certain and scaling.is_a_continuum:
                return kept[scaling.order]
            if odds.max() <= 0 or len(kept) <= max(3, n_labels - _MOST_OFF):
                break
            kept, scores = (np.delete(part, odds.argmax()) for part in (kept, scaling.means))
    return None


class _Scaling:
    """What the answers say of each label, given rough scores for all."""

    def __init__(self, answers: Floats, scores: Floats) -> None:
        self.answers, self.values, self.seen = answers, answers @ scores, answers.sum(axis=2)
        self.shares = answers.sum(axis=(0, 1)) / answers.sum()
        standard = _standardised(self.values, self.seen)
        correlations, pairs = _products(standard, self.seen), (self.seen.T @ self.seen).clip(1)
        #: The correlations between different items, less two standard errors.
        self.links = np.sign(correlations) * (abs(correlations) - 2 / pairs**0.5).clip(0)
        np.fill_diagonal(self.links, 0)
        self.weights = _regressions(correlations, pairs.mean())
        positions = _standardised(standard @ self.weights, self.seen)
        chosen = _centred(answers, self.seen[:, :, None])
        inverse = np.linalg.pinv(np.tensordot(chosen, chosen, ((0, 1), (0, 1))), rcond=1e-9)
        means = inverse @ np.tensordot(positions, chosen)
        #: Each label's mean position within an item, and each row's influence on that.
        self.means = means - self.shares @ means
        self.influences = inverse @ np.einsum("ija,ij->ai", chosen, positions - chosen @ means)
        self.order = np.argsort(self.means)

    @cached_property
    def _choosers(self) -> Floats:
        """For those who chose each label, how far the mean position and its mean square lie from
        everybody's, with standard errors: (4, labels)."""
        return np.array([self._of_choosers(label) for label in range(len(self.shares))]).T

    def _of_choosers(self, label: int) -> list[float]:
        """One label's column of `_choosers`. Positions leave out a row's other answers with this
        label, or a habit of choosing it would look like a place on the scale. The mean square comes
        from products of two different answers, so it does not depend on how many there are."""
        chosen, weights = self.answers[:, :, label], self.weights
        values = _standardised(self.values, others := self.seen - chosen)
        sums, sizes = values @ weights * self.seen, others @ abs(weights) * self.seen
        products = sums**2 - values**2 @ weights**2 * self.seen
        pairs = sizes**2 - others @ weights**2 * self.seen
        variance, moments = max(products.sum() / (pairs.sum() + _TINY), 1e-3), []
        for total, size, unit in ((sums, sizes, variance**0.5), (products, pairs, variance)):
            whole, of_label = size.sum(axis=0) + _TINY, (chosen * size).sum(axis=0)
            excess, share = total - size * total.sum(axis=0) / whole, of_label / whole
            by_row = ((chosen - share * self.seen) * excess).sum(axis=1)
            # A rare label's few rows may understate the error that chance alone gives.
            by_chance = share * (1 - share) @ (excess**2).sum(axis=0)
            noise = max(float(by_row.var()) * len(by_row), float(by_chance))
            scale = unit * of_label.sum() + _TINY
            moments += [by_row.sum() / scale, (noise + _TINY) ** 0.5 / scale]
        return moments

    @cached_property
    def _dips(self) -> Floats:
        """ln of how much rarer each label is than both of its neighbours; 0 at the ends."""
        shares = self.shares[self.order]
        dips = np.log(np.minimum(shares[2:], shares[:-2]) / shares[1:-1])
        return np.pad(dips, 1)[np.argsort(self.order)]

    @property
    def log_odds_off(self) -> Floats:
        """For each label, the log-odds that it lies off the scale, and so is chosen regardless of
        position. A label that is rarer than both its neighbours has higher prior odds."""
        mean, mean_error, square, square_error = self._choosers
        narrowing, usual = mean**2 - square, _NARROWING * self.shares @ mean**2
        as_step = ((narrowing - usual) / square_error) ** 2
        as_anybody = (narrowing / square_error) ** 2 + (mean / mean_error) ** 2
        return (as_step - as_anybody) / 2 + 2 * self._dips

    @property
    def is_certain(self) -> bool:
        """Whether the labels explain enough of the positions, and no two may well be swapped."""
        errors = np.linalg.norm(np.diff(self.influences[self.order], axis=0), axis=1)
        chance = ndtr(np.diff(self.means[self.order]) / (errors + _TINY)).prod()
        # A rare third answer beside two sides, as an abstention is, could be read either way.
        aside = len(self.order) == 3 and self._dips.max() > np.log(2)
        return chance > _SURE and self.shares @ self.means**2 > _WEAKEST and not aside

    @property
    def is_a_continuum(self) -> bool:
        """Whether the answers behave as a normal trait does when it is cut into steps.

        Then the scores are normal quantiles, and the Hermite polynomial of degree p has the
        correlation ρ^p between two items (Mehler's formula). Nominal items fail in some way.
        """
        shares, means, emphasis = self.shares, self.means, self.links**2
        below = shares[self.order].cumsum()[np.argsort(self.order)] - shares / 2
        roots = np.sqrt(shares)[:, None]
        polynomials = np.linalg.qr(roots * np.vander(ndtri(below), 3, increasing=True))[0] / roots
        linear, quadratic = (
            _products(_centred(self.answers @ scores, self.seen), self.seen)
            for scores in polynomials.T[1:]
        )
        rho, spread = np.average(linear**2, weights=emphasis) ** 0.5, (shares @ means**2) ** 0.5
        # Groups bunch the scores. So do shared tastes, but those never put two items at odds.
        closeness = 0.94 if self.links.min() < -0.1 else 0.985
        return bool(
            abs(shares @ (polynomials[:, 1] * means)) > closeness * spread
            # First, second and third choices never repeat, which turns this one negative.
            and np.average(quadratic, weights=emphasis) > 0.1 * rho**2
            # Loyalty to a brand is gone once the label's repeats are left out.
            and shares @ (self._choosers[0] * means) > 0.65 * spread * rho**0.5
            # Several kinds of row, each with its favourite, need several axes.
            and self._rival_inertia < 0.45
        )

    @property
    def _rival_inertia(self) -> float:
        """The greatest inertia of scores that are neither linear nor quadratic in the labels' mean
        positions, as a share of the inertia of those means."""
        means, (inertia, spread) = self.means, _inertia(self.answers)
        smooth = [means**0, spread @ means, spread @ means**2][: len(means) - 1]
        along = means @ inertia @ means / (means @ spread @ means)
        return _axes(inertia, spread, np.array(smooth))[0][0] / along if along > 0 else np.inf


def _products(values: Floats, seen: Floats) -> Floats:
    """The mean product of each pair of items, over the rows that answered both."""
    return values.T @ values / (seen.T @ seen).clip(1)


def _regressions(correlations: Floats, n_rows: float) -> Floats:
    """Ridge coefficients, (items, items), whose column j predicts item j from the others.

    Sums weighted by the correlations would only tell groups of rows apart, and it is the trait
    within a group that tells "agree" from "strongly agree".
    """
    variances, axes = np.linalg.eigh(correlations)
    # Axes below the edge of Marchenko and Pastur's law are noise, which a regression would fit.
    # The median lies a little below the noise's variance, and items differ in that.
    edge = 1.3 * np.median(variances).clip(0) * (1 + (len(axes) / n_rows) ** 0.5) ** 2
    noise = variances <= edge
    variances[noise] = variances[noise].mean()
    precision = axes / (variances.clip(0) + _RIDGE) @ axes.T
    return np.eye(len(axes)) - precision / np.diag(precision)


def _centred(values: Floats, seen: Floats) -> Floats:
    """Subtract each item's mean, and put 0 in the missing cells."""
    return (values - (values * seen).sum(axis=0) / seen.sum(axis=0).clip(1)) * seen


def _standardised(values: Floats, seen: Floats) -> Floats:
    centred = _centred(values, seen)
    return centred / np.sqrt((centred**2).sum(axis=0) / seen.sum(axis=0).clip(1) + _TINY)


def _inertia(answers: Floats) -> tuple[Floats, Floats]:
    """Two quadratic forms in the labels' scores: how much of them the other items explain beyond
    chance, and their spread. The first sums squares, so reverse-keyed items count alike."""
    n_rows, n_items, n_labels = answers.shape
    seen, counts = answers.sum(axis=2), answers.sum(axis=0)
    flat = _centred(answers, seen[:, :, None]).reshape(n_rows, -1)
    tables = (flat.T @ flat).reshape(n_items, n_labels, n_items, n_labels)
    within, apart = np.einsum("jajb->jab", tables), 1 - np.eye(n_items)
    between = tables * apart[:, None, :, None] / np.sqrt(counts.clip(1))
    answered = seen / seen.sum(axis=0).clip(1)
    chance = (answered.T @ answered * apart) @ ((counts > 0).sum(axis=1) - 1).clip(0)
    explained = np.einsum("jakc,jbkc->ab", between, between, optimize=True)
    return explained - np.tensordot(chance, within, 1), within.sum(axis=0)


def _axes(inertia: Floats, spread: Floats, excluded: Floats) -> tuple[Floats, Floats]:
    """The inertias and scores of the axes at right angles to the `excluded`, the largest first."""
    basis = null_space(excluded)
    regular = spread + 1e-6 * np.eye(len(spread))
    inertias, vectors = eigh(basis.T @ inertia @ basis, basis.T @ regular @ basis)
    return inertias[::-1], (basis @ vectors).T[::-1]
