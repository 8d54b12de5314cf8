"""A regression's response, and the forms that the automatic choice tries."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from mixtura.arrays import Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import Column
from mixtura.families.categorical import Categorical
from mixtura.families.gaussian.columns import Gaussian, LogNormal
from mixtura.families.numeric import exact_values, representative
from mixtura.families.poisson import Poisson
from mixtura.families.regression.cycles import periods_of
from mixtura.families.regression.scale_ends import ScaleEnds
from mixtura.families.regression.started_log import StartedLog
from mixtura.families.regression.terms import MAX_DEGREE, Terms
from mixtura.families.regression.visits import (
    Histories,
    Visited,
    VisitedLevels,
    VisitedNumbers,
    Visits,
)
from mixtura.findings import Option
from mixtura.table import Numbers, Table
from mixtura.table.spelling import quoted

#: Each level adds a set of slopes, and a Newton step costs the square of them all.
MOST_LEVELS = 12
#: Higher polynomials swing at the ends, and are tried only if the course of all subjects needs one.
_USUAL_DEGREES = 1, 2, 3
#: Starts look at so many of a subject's own coefficients, shrunk as by half a visit.
_FEATURES, _RIDGE = 6, 0.5
_EFFECTS = ("a level", "a level and a slope", "a level, a slope and a bend", "a cubic course")
#: A subject's effects cost their cube, and their covariance has half their square in parameters.
_MOST_PERSONAL = 10


@dataclass(frozen=True)
class Regression(Terms):
    response: Any
    n_subjects: int
    #: The mean number of visits of a subject.
    n_visits: float
    #: The scaled time by which nine visits in ten are over. Later, courses rest on few rows.
    late: float
    #: Each subject has so many random effects: the first coefficients, or all of a cluster's.
    random: int = 0

    #: The family of the response, were it to depend on nothing.
    plain: ClassVar[type[Column]]
    takes_settings = True
    takes_intervals: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.random not in self.effect_counts:
            raise ValueError(f'column "{self.name}" has impossible random effects')

    @property
    def links(self) -> tuple[str, ...]:
        """The scale on which the terms add up; several if its linear predictors differ in that."""
        return ("linear",)

    @property
    def effect_counts(self) -> tuple[int, ...]:
        """The numbers of random effects that it can have, in rising order."""
        return 0, 1

    @property
    def all_personal(self) -> bool:
        """Whether its random effects go beyond a cubic course, to all a cluster's coefficients."""
        return self.random > min(len(_EFFECTS), 1 + self.degree)

    @property
    def _effects_in_words(self) -> str:
        if self.all_personal:
            return "a level and slopes" if self.n_own > self.n_leading else "a whole course"
        return ("no random effects", *_EFFECTS)[self.random]

    @property
    def converges_slowly(self) -> bool:
        """The covariance of random effects may creep towards a boundary."""
        return bool(self.random)

    @property
    def remarks(self) -> list[str]:
        personal = f"Within a cluster, each subject has {self._effects_in_words} of its own"
        return [personal] if self.random else []

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        if not (arranged := table.arranged) or name not in arranged.regressed:
            options = Option("subject"), ", ", Option("predictors"), " or ", Option("adjust")
            text = f"The family {cls.family} is for a column that varies under "
            raise InputError(text, *options, f", and {quoted(name)} is not one.", column=name)
        given = table.all_visits()
        response = cls.plain.learn(given, name, None, "")
        cells, outside = response.read(given)
        for row in outside[:1].tolist():
            text = (
                f"{given.where(row, name)}: {quoted(given.text(row, name))} is not {cls.support}."
            )
            raise InputError(f"{text} Correct it, or name another family.", column=name)
        n_subjects = len(arranged.grouping.sizes)
        n_visits = float(np.count_nonzero(~cells.missing) / n_subjects)
        late = np.nanquantile(arranged.design[:, 0], 0.9, method="higher") if arranged.time else 0
        terms = arranged.time, int(bool(arranged.time)), arranged.terms, arranged.n_shared
        return cls(name, *terms, response, n_subjects, n_visits, float(late))

    def forms(self, table: Table, degree: int | None, settings: str) -> list[Self]:
        """This column with each degree and each number of random effects, or with those given."""
        repeated, fixed = table.arranged and table.arranged.subject, self._by_degree(table, degree)
        forms = [
            replace(form, random=count)
            for count in range(1 + _MOST_PERSONAL if repeated else 1 + self.random)
            for form in fixed
            if count in form.effect_counts
        ]
        asked = re.sub(r"\s", "", settings.lower())
        if not (named := [form for form in forms if asked in ("", *form._settings)]):
            choices = {form._settings[0]: form._effects_in_words for form in forms}
            raise InputError(
                f"Column {quoted(self.name)} cannot have {quoted(settings)}. In this fit it takes "
                f"{'; '.join(f'{setting} for {words}' for setting, words in choices.items())}.",
                column=self.name,
            )
        return named

    @property
    def _settings(self) -> list[str]:
        """The ways to ask for its random effects."""
        by_number = [] if self.all_personal else [f"random={self.random}"]
        return by_number + ["random=all"] * (self.random == self.n_own)

    def beside(self, other: Regression) -> bool:
        """Whether the other form has a degree or a random effect more, or both, or fewer; or else
        is the same form on other scales or with other squares, as far as that allows."""
        highest, most = (
            1 + max(_USUAL_DEGREES),
            min(self.effect_counts[-1], other.effect_counts[-1]),
        )
        degrees = min(other.degree, highest) - min(self.degree, highest)
        if self.all_personal != other.all_personal:
            return not degrees and self.links == other.links
        if self._scales != other._scales:
            return not degrees and min(self.random, most) == min(other.random, most)
        effects = 0 if self.all_personal else other.random - self.random
        return max(abs(degrees), abs(effects)) <= 1 and degrees * effects >= 0

    @property
    def _scales(self) -> tuple[Any, ...]:
        return self.family, self.links, self.logs, self.squared

    def _by_degree(self, table: Table, degree: int | None) -> list[Self]:
        """This column with each degree that the times can carry, or with the one that is given."""
        if not (self.time and table.arranged):
            return [self]
        times = table.arranged.design[:, 0]
        most = len(np.unique(times[~np.isnan(times)])) - 1
        if degree is not None and degree > most:
            text = f" needs {degree + 1} distinct times, and the table has {most + 1}."
            raise InputError(Option("degree", degree), text)
        degrees = [d for d in _USUAL_DEGREES if d <= most] if degree is None else [degree]
        if degree is None and most > max(_USUAL_DEGREES) and not self.periods:
            degrees = sorted(
                {*degrees, replace(self, degree=min(most, MAX_DEGREE))._needed_degree(table)}
            )
        return [replace(self, degree=d) for d in degrees or [0]]

    def _needed_degree(self, table: Table) -> int:
        """The degree, up to its own, that BIC prefers for one course through all subjects, each
        of which has a level of its own. The penalty is doubled, as visits are correlated."""
        visits = self.read(table)[0].histories.visits
        both = np.vstack([visits.design[1 : self.degree + 1], self.working(visits.responses)])
        both -= (visits.sums(both) / visits.sizes.clip(1)).repeat(visits.sizes, axis=1)
        if (n := both.shape[1] - np.count_nonzero(visits.sizes)) <= 2 * len(both):
            return 1
        # What is left of the response after each further power, by Gram and Schmidt.
        parts = np.asarray(np.linalg.qr(both.T, "r"))[:, -1] ** 2
        squares = parts[::-1].cumsum()[-2::-1] + 1e-9 * n
        return 1 + int(np.argmin(n * np.log(squares) + 2 * np.arange(self.degree) * np.log(n)))

    def find_periods(self, table: Table) -> tuple[float, ...]:
        if not self.time or self.n_visits < 2:
            return ()
        visits = self.read(table)[0].histories.visits
        times = self.time.unscaled(visits.design[1:2])
        return periods_of(Visits(visits.sizes, times, self.working(visits.responses)))

    @property
    def single_row(self) -> bool:
        """Whether a subject has no more than one row."""
        return self.time is None and self.n_visits <= 1

    @property
    def work(self) -> float:
        return 10 * self.n_terms * self.n_visits

    def with_ends(self, table: Table) -> Self:
        """With the floor and the ceiling that its values show, if the family can have any."""
        return self

    def _bounds(self, responses: Numbers) -> Floats | None:
        """Of the responses that enter the likelihood as intervals."""
        return responses.bounds

    def read(self, table: Table) -> tuple[Visited, Ints]:
        arranged, places = table.arranged, table.places
        assert arranged is not None
        if not self.takes_intervals:
            self._refuse_intervals(table.all_visits())
        grouping = arranged.grouping
        distinct, subjects = np.unique(grouping.owners[places], return_inverse=True)
        rows = grouping.rows_of(distinct)
        answers = self.response.read(table.all_visits().take(rows))[0]
        bounds = ranks = None
        if isinstance(answers, Numbers):
            responses, bounds = representative(answers), self._bounds(answers)
        else:
            responses = np.where(answers.incomplete, np.nan, answers.codes)
        design = self.expanded(arranged.design[rows])
        usable = np.isfinite(responses + design.sum(axis=1) + arranged.design[rows, 0])
        owners = np.arange(len(distinct)).repeat(grouping.sizes[distinct])
        sizes = np.bincount(owners[usable], minlength=len(distinct))
        visits = Visits(sizes, design[usable].T.copy(), responses[usable])
        if bounds is not None and (bounded := usable & ~np.isnan(bounds[:, 0])).any():
            visits, order = visits._replace(bounds=bounds[usable]), np.argsort(rows)
            at, counts = (
                order[rows.searchsorted(places, sorter=order)],
                visits.counts(~visits.exact),
            )
            earlier = (counts.cumsum() - counts)[subjects]
            ranks = np.where(bounded[at], bounded.cumsum()[at] - 1 - earlier, -1)
        own = np.nan_to_num(self.expanded(np.nan_to_num(arranged.design[places])))
        histories = Histories(visits, subjects, own, arranged.by_visit, ranks)
        cells, outside = self.response.read(table)
        if isinstance(cells, Numbers):
            return VisitedNumbers(cells.values, cells.bounds, histories=histories), outside
        return VisitedLevels(cells.codes, cells.levels, cells.sets, histories=histories), outside

    def _refuse_intervals(self, table: Table) -> None:
        for row in np.flatnonzero(table.numbers(self.name).intervals)[:1].tolist():
            raise InputError(
                f"{table.where(row, self.name)}: the family {self.family} takes exact values, and "
                "this is an interval. Name the family gaussian or lognormal.",
                column=self.name,
            )

    def blank(self, n_rows: int) -> NoReturn:
        raise InputError(
            f"Column {quoted(self.name)} depends on visits or on other columns, which the model "
            "does not describe. So no rows can be drawn from the model alone.",
            column=self.name,
        )

    def working(self, responses: Floats) -> Floats:
        """The responses on a scale where least squares suit them, more or less."""
        return responses

    def features(self, cells: Visited) -> Floats:
        """Each subject's own coefficients, less those of all visits together."""
        visits, links = cells.histories.gathered()
        count = min(self.n_own, _FEATURES)
        features = np.full((len(cells), count), np.nan)
        if len(values := self.working(visits.responses)):
            residuals = values - np.linalg.lstsq(visits.design.T, values)[0] @ visits.design
            own = visits.design[:count]
            ridges = np.full(count, _RIDGE)
            # What is shrunk off a subject's level would pass for a slope.
            ridges[0] *= 1 if self.single_row else 1e-6
            products = visits.sums(own[:, None] * own).T + np.diag(ridges)
            found = np.linalg.solve(products, visits.sums(own * residuals).T[..., None])[..., 0]
            found[visits.sizes == 0] = np.nan
            features = (found / (np.nanstd(found, axis=0) + 1e-300))[links.subjects]
        return features


@dataclass(frozen=True)
class Linear(Regression):
    response: Gaussian
    ends: ScaleEnds = field(default_factory=ScaleEnds)

    family = "linear"
    plain: ClassVar[type[Column]] = Gaussian
    support = Gaussian.support

    @property
    def effect_counts(self) -> tuple[int, ...]:
        """Subjects also differ in when they peak, in their cycles and in their slopes, and would
        else be cut into bands by that. It shows only if they have a visit for each coefficient."""
        counts = tuple(range(1 + min(len(_EFFECTS), 1 + self.degree)))
        shows = counts[-1] < self.n_own <= min(self.n_visits, _MOST_PERSONAL)
        return (*counts, self.n_own) if shows else counts

    @property
    def remarks(self) -> list[str]:
        correlated = "Within a cluster, the noise is correlated from column to column"
        on_effects = [correlated] if self.random and self.single_row else super().remarks
        return [self.ends.remark, *on_effects] if self.ends else on_effects

    def with_ends(self, table: Table) -> Self:
        return replace(self, ends=ScaleEnds.of(exact_values(table.all_visits().numbers(self.name))))

    def _bounds(self, responses: Numbers) -> Floats | None:
        return self.ends.bounds(responses, self.response.step) if self.ends else responses.bounds

    def working(self, responses: Floats) -> Floats:
        return (self.response.to_normal(responses) - self.response.centre) / self.response.scale

    def log_resolution(self, cells: Visited) -> Floats:
        visits, subjects = cells.histories.visits, cells.histories.subjects
        return visits.counts(visits.exact)[subjects] * math.log(self.response.step)


@dataclass(frozen=True)
class LogLinear(Linear):
    response: LogNormal

    family = "log_linear"
    plain = LogNormal
    links = ("log",)
    support = LogNormal.support


@dataclass(frozen=True)
class StartedLogLinear(Linear):
    response: StartedLog

    family = StartedLog.family
    plain = StartedLog
    support = StartedLog.support

    @property
    def links(self) -> tuple[str, ...]:
        return (f"log({self.name} + {self.response.start:g})",)

    def milder(self, table: Table) -> Self:
        return replace(self, response=self.response.milder(table.all_visits()))

    def forms(self, table: Table, degree: int | None, settings: str) -> list[Self]:
        """Those with random effects. Without any, a cluster of zeros would get a variance of 0."""
        forms = super().forms(table, degree, settings)
        return [form for form in forms if form.random] or forms


@dataclass(frozen=True)
class PoissonRegression(Regression):
    response: Poisson

    family = "poisson_regression"
    plain = Poisson
    links = ("log",)
    support = Poisson.support
    takes_intervals = False

    def variants(self, table: Table, weights: Floats | None) -> list[Self]:
        """In a lone row, a level of its own makes a count overdispersed."""
        return [] if table.arranged and table.arranged.subject else [replace(self, random=1)]

    @property
    def remarks(self) -> list[str]:
        if self.random and self.single_row:
            return ["Within a cluster, the counts vary more than Poisson's: the rate is log-normal"]
        return super().remarks

    def working(self, responses: Floats) -> Floats:
        return np.sqrt(responses)


@dataclass(frozen=True)
class Logistic(Regression):
    response: Categorical
    #: Whether the levels stand in an order, along which a subject may lean.
    graded: bool = False

    family = "logistic"
    plain = Categorical
    links = ("log-odds",)
    support = Categorical.support
    learns_support = lumpy = True
    ordered = False

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        column = super().learn(table, name, weights, settings)
        ordered = table.ordered(name) and not table.off_scale(name)
        return replace(column, graded=ordered or len(column.response.levels) == 2)

    @property
    def effect_counts(self) -> tuple[int, ...]:
        return (0, 1) if self.graded else (0,)
