"""What the user said of a table's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from mixtura.arrays import Floats
from mixtura.columns.survey import bookkeeping, understood
from mixtura.errors import InputError, require_choice
from mixtura.families import FAMILIES
from mixtura.findings import Finding, Option
from mixtura.spec.checks import several
from mixtura.spec.spec import ColumnSpec
from mixtura.table import Table, read_descriptor

_LATENT_CLASS = "LatentClass"
#: With a greater weight, the other columns might as well be left out.
_HEAVIEST = 100


class Request(NamedTuple):
    """A family that the user named for a column, and that family's settings."""

    family: str
    settings: str = ""

    @property
    def ordered(self) -> bool:
        return FAMILIES[self.family].ordered


@dataclass(frozen=True)
class Roles:
    requests: dict[str, Request]
    #: Columns kept out of the fit, each with the reason.
    withheld: dict[str, Finding]
    #: The column that holds the known classes.
    labels: str | None = None
    #: How many times some columns count.
    weights: dict[str, float] = field(default_factory=dict)
    #: The columns that were named as categorical, also among covariates and other terms.
    nominal: frozenset[str] = frozenset()

    @classmethod
    def of(cls, table: Table, spec: ColumnSpec) -> Self:
        roles = Roles({}, {}) if spec.descriptor is None else _described(table, spec.descriptor)
        labels = table.require(spec.labels) if spec.labels else roles.labels
        if not spec.labels and labels in column_names(table, spec.ignore):
            labels = None
        withheld = dict(roles.withheld)
        for given, kind, text in (
            (spec.ignore, "ignored", "ignored"),
            (spec.coordinates, "coordinate", "a coordinate"),
            (spec.covariates, "covariate", "a covariate"),
            (spec.subject, "subject", "the subject"),
            (spec.time, "time", "the time"),
            (spec.predictors, "predictor", "a predictor"),
            (spec.adjust, "adjustment", "adjusted for"),
            (labels, "classes", "the known classes"),
            (spec.names, "names", "the rows' names"),
        ):
            withheld |= {n: Finding.of(kind, text, column=n) for n in column_names(table, given)}
        if len(withheld) == len(table.names):
            raise InputError(f"Every column of {table.source} is kept out of the fit. Keep one in.")
        if isinstance(texts := spec.families, Mapping):
            chosen = column_names(table, list(texts))
            named = dict(zip(chosen, map(_request, texts.values()), strict=True))
        else:
            named = dict.fromkeys(table.names, _request(texts))
        requests = roles.requests | {name: request for name, request in named.items() if request}
        listed = requests.items() if isinstance(spec.families, Mapping) else ()
        nominal = frozenset(name for name, request in listed if request.family == "categorical")
        requests = {name: request for name, request in requests.items() if name not in withheld}
        weights = _weights(table, spec.column_weights, withheld)
        # An export is known by all its names, so withholding some must not let the others in.
        export = bookkeeping(table) if withheld else {}
        if recorded := export.keys() - {*withheld, *requests, *weights}:
            rest = cls({}, withheld).offered(table)
            missed = recorded - bookkeeping(rest).keys() if recorded < set(rest.names) else ()
            withheld |= {name: reason for name, reason in export.items() if name in missed}
        return cls(requests, withheld, labels, weights, nominal)

    def understand(self, table: Table) -> tuple[Table, list[Finding]]:
        """The table with the structure found in the columns that the user said nothing of."""
        free = set(table.names) - self.withheld.keys() - self.requests.keys()
        return understood(table, free - table.arranged.varying if table.arranged else free)

    def offered(self, table: Table) -> Table:
        """The columns that may enter the fit."""
        return table.select(name for name in table.names if name not in self.withheld)


def column_names(table: Table, given: Any) -> list[str]:
    """Columns given by name, or by position from 0."""

    def name(column: Any) -> str:
        number = isinstance(column, int | np.integer) and str(column) not in table.names
        positional = number and 0 <= column < len(table.names)
        return table.names[column] if positional else table.require(str(column))

    return [] if given is None else [name(column) for column in several(given)]


def _weights(table: Table, given: Any, withheld: Mapping[str, Finding]) -> dict[str, float]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(Option("column_weights"), ' takes weights by name, as in {"spend": 2}.')
    weights = dict(zip(column_names(table, list(given)), given.values(), strict=True))
    for name, weight in weights.items():
        option = Option("column_weights", weight, name)
        if name in withheld:
            raise InputError(option, f': "{name}" is not in the fit. Use it, or drop its weight.')
        if not (isinstance(weight, Real) and 0 < float(weight) <= _HEAVIEST):
            raise InputError(option, f": a weight must be above 0, and at most {_HEAVIEST}.")
    return {name: float(weight) for name, weight in weights.items()}


def _request(text: Any) -> Request | None:
    """From "poisson", or "curve:segments=3". None stands for "auto"."""
    name, _, settings = text.partition(":") if isinstance(text, str) else (text, "", "")
    family = require_choice("family", name, ("auto", *FAMILIES))
    if settings and not (family in FAMILIES and FAMILIES[family].takes_settings):
        raise InputError(f'The family {family} has no settings, so "{text}" should be "{family}".')
    return None if family == "auto" else Request(family, settings)


def _described(table: Table, path: Any) -> Roles:
    """The roles that a MixtComp descriptor file gives."""
    descriptor, requests, labels = read_descriptor(path), {}, None
    families = {a.lower(): f for f in FAMILIES.values() for a in (f.family, *f.mixtcomp_names)}
    for listed, model in descriptor.models.items():
        try:
            name = table.require(listed)
        except InputError as error:
            raise InputError(
                f'{path} lists column "{listed}", but ', *error.finding.parts
            ) from None
        if model.lower() == _LATENT_CLASS.lower():
            labels = name
        elif family := families.get(model.lower()):
            settings = ", ".join(filter(None, [descriptor.settings.get(listed), f"model: {model}"]))
            requests[name] = Request(family.family, settings * family.takes_settings)
        else:
            names = [*known.mixtcomp_names for known in FAMILIES.values()]
            raise InputError(
                f'{path}, column "{listed}": the model "{model}" is not supported. '
                f"Choose from {', '.join(names)}, {_LATENT_CLASS}."
            )
    unlisted = (name for name in table.names if name not in requests)
    reasons = {n: Finding.of("undescribed", "not in the descriptor", column=n) for n in unlisted}
    return Roles(requests, reasons, labels)


def fixed_means(table: Table, given: Any, requests: Mapping[str, Request]) -> dict[str, Floats]:
    """For some columns, each cluster's mean."""
    if given is None:
        return {}
    numeric = [name for name in table.names if table.is_numeric(name)]
    by_name = isinstance(given, Mapping)
    names = column_names(table, list(given)) if by_name else numeric
    try:
        means = np.array(list(given.values()), float) if by_name else np.array(given, float).T
    except TypeError, ValueError:
        means = np.empty(0)
    if means.ndim != 2 or len(means) != len(names) or np.isinf(means).any():
        raise InputError(
            Option("fixed_means"),
            f" needs a row for each cluster and a column for each of the {len(numeric)} "
            "numeric columns, or {column: each cluster's mean}. NaN leaves a mean free.",
        )
    for name in (n for n in names if n in requests and requests[n].family != "gaussian"):
        raise InputError(f'Only Gaussian columns can have fixed means, and "{name}" is not one.')
    return dict(zip(names, means, strict=True))
