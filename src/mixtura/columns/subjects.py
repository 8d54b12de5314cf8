"""From the columns named as subject, time, predictors and adjustments to an `Arrangement`."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from mixtura.arrays import Bools, Floats, Ints
from mixtura.columns import outliers
from mixtura.columns.arrangement import Arrangement, Time, grouping_of, since_first
from mixtura.columns.covariates import design_of, numbered_levels
from mixtura.columns.long_tables import NAMES_A_TIME, RISING
from mixtura.columns.plain_cells import cell_keys, plain_cells, sample_of
from mixtura.columns.roles import column_names
from mixtura.columns.screening import Screening, screen
from mixtura.columns.visit_times import times_of, unit_of
from mixtura.engine.logit import Design
from mixtura.engine.observations import DIGEST_ROWS, Observations
from mixtura.errors import InputError
from mixtura.families.numeric import representative
from mixtura.families.regression.columns import MOST_LEVELS
from mixtura.findings import Finding, Option
from mixtura.spec.spec import ColumnSpec
from mixtura.table import Numbers, Table
from mixtura.table.arranged import Arranged, Axis, Grouping
from mixtura.table.spelling import plural, quoted

#: A column that changes in a smaller share of the subjects is constant, with a few slips.
_SLIPS = 0.02
#: Where chance would repeat a value so often, to find no repeat is no luck.
_FEWEST_REPEATS = 10
#: The least correlation of two clocks within subjects. An age in whole years has it over two years.
_IN_STEP = 0.9
_OPTIONS = ("subject", "time", "predictors", "adjust")


def arrangement_of(
    table: Table, spec: ColumnSpec, nominal: Collection[str]
) -> tuple[Arrangement | None, list[Finding]]:
    """Among the terms, the `nominal` columns are levels, even if they hold numbers."""
    options = _options(table, spec)
    if not options:
        return None, []
    subject, time = ({o: n for n, o in options.items()}.get(option) for option in _OPTIONS[:2])
    grouping, notices = grouping_of(table, subject), list[Finding]()
    varying = list(table.given)
    if subject:
        if grouping.sizes.max() == 1:
            text = f"{table.source}: every row has another {quoted(subject)}, so no rows belong "
            raise InputError(text, "together. Check ", Option("subject"), ".", column=subject)
        varying = _varying(table, grouping, time, notices)
        notices += _blanks(table, subject, table.categories(subject).incomplete, "stands alone")
    regressed = [name for name in varying if name not in options and _has_a_mean(table, name)]
    terms = {name: option for name, option in options.items() if name != subject}
    far_values = _far_values(table, [name for name in terms if name not in nominal], notices)
    arrangement = Arrangement(subject, tuple(varying), tuple(regressed), far_values)
    visits = table.arrange(arrangement.grouped(table)).by_visit()
    if not terms:
        return arrangement, notices
    timing = _time(visits, time, grouping) if time else None
    adjusted = [name for name in terms if terms[name] == "adjust" and name not in nominal]
    codes = numbered_levels(table.take(grouping.firsts), adjusted, regressed)
    for name in codes:
        text = f"Column {quoted(name)} numbers levels, each of which has an effect of its own."
        notices.append(Finding.of("numbered_levels", text, column=name))
    # A time in labels would count as levels.
    checked = {n: option for n, option in terms.items() if n != time or table.is_numeric(n)}
    design = Design((), {})
    if checked:
        design = design_of(visits, checked, np.ones(table.n_rows), [*nominal, *codes])[0]
    for name, option in terms.items():
        effect = "counts as average" if option == "adjust" else "says nothing of its cluster"
        blank = plain_cells(table if name in far_values else visits, name).missing
        notices += _blanks(table, name, blank, effect)
    others = tuple(term for term in design.terms if term.column != time)
    return replace(
        arrangement,
        time=timing,
        design=replace(design, terms=others) if others else None,
        n_shared=sum(options[term.column] == "adjust" for term in others),
    ), notices


def _options(table: Table, spec: ColumnSpec) -> dict[str, str]:
    """Each column that is named, with its option, in the order of `_OPTIONS`."""
    options: dict[str, str] = {}
    for option in _OPTIONS:
        names = column_names(table, getattr(spec, option))
        if len(names) > 1 and option in _OPTIONS[:2]:
            raise InputError(Option(option), f" takes one column, not {len(names)}.")
        for name in names:
            if (other := options.setdefault(name, option)) != option:
                text = f"Column {quoted(name)} is named by "
                raise InputError(text, Option(other), " and by ", Option(option), ". Choose one.")
    if spec.time is not None and spec.subject is None:
        raise InputError(
            Option("time"), " needs ", Option("subject"), ", to say whose visits these are."
        )
    if spec.degree is not None and spec.time is None:
        raise InputError(
            Option("degree"), " is that of a course in time, so it needs ", Option("time"), "."
        )
    return options


def _changes(values: Floats, grouping: Grouping) -> tuple[Bools, Bools]:
    """For each subject: whether its known values differ, and whether it has several."""
    ordered, starts = values[grouping.order], grouping.starts
    changes = np.fmax.reduceat(ordered, starts) > np.fmin.reduceat(ordered, starts)
    return changes, np.bincount(grouping.owners, ~np.isnan(values)) > 1


def _varying(
    table: Table, grouping: Grouping, time: str | None, notices: list[Finding]
) -> list[str]:
    varying = []
    for name in table.given:
        cells = plain_cells(table, name)
        numeric = isinstance(cells, Numbers)
        values = representative(cells) if isinstance(cells, Numbers) else cells.codes * 1.0
        changes, repeated = _changes(
            values if numeric else np.where(cells.missing, np.nan, values), grouping
        )
        if name == time or changes.sum() > _SLIPS * repeated.sum():
            varying.append(name)
        elif changes.any():
            few = plural(int(changes.sum()), "subject")
            place = table.row_name(int(grouping.firsts[changes.argmax()]))
            text = (
                f"Column {quoted(name)} changes within only {few} "
                f"(see {place}), so each subject's first value counts."
            )
            notices.append(Finding.of("nearly_constant", text, column=name))
    return varying


def _far_values(table: Table, names: list[str], notices: list[Finding]) -> dict[str, list[float]]:
    """The gross outliers of the terms. One would give its row the say over every slope."""
    rows, found = Observations(table), {}
    for name in names:
        fences = outliers.Fences.around(rows, [name])
        far = np.flatnonzero(fences.sparing_groups(rows)(rows))
        if 0 < len(far) <= max(1, outliers.MOST * table.n_rows):
            found[name], row = np.unique(table.numbers(name).values[far]).tolist(), int(far[0])
            others = f" So does any such value in {plural(len(far) - 1, 'other row')}."
            text = (
                f"{table.where(row, name)}: {quoted(table.text(row, name))} lies far outside the "
                f"column's other values, and counts as blank.{others * (len(far) > 1)}"
            )
            notices.append(Finding.of("far_term", text, **table.place(row, name)))
    return found


def _has_a_mean(table: Table, name: str) -> bool:
    if table.kind(name) in ("text", "category"):
        return 1 < len(table.categories(name).levels) <= MOST_LEVELS
    return table.kind(name) == "number"


def _blanks(table: Table, name: str, blank: Bools, effect: str) -> list[Finding]:
    rows = np.flatnonzero(blank if table.empty_rows is None else blank & ~table.empty_rows)
    if not len(rows):
        return []
    text = (
        f"Column {quoted(name)} is blank in {plural(len(rows), 'row')}, from "
        f"{table.row_name(int(rows[0]))} on. Such a row keeps its line, but {effect}."
    )
    return [Finding.of("blank_term", text, **table.place(int(rows[0]), name))]


def _time(table: Table, name: str, grouping: Grouping) -> Time:
    """Dates count from the table's first. If subjects enter over longer than half of what they
    are followed for, each counts from its own."""
    unit = unit_of(table, name)
    times, origin = times_of(table, name, unit), 0.0
    label = unit if unit and NAMES_A_TIME.fullmatch(unit) else name
    if not np.fmax.reduce(times) > np.fmin.reduce(times):
        text = f"{table.source}: the column {quoted(name)} does not vary. Leave it out of "
        raise InputError(text, Option("time"), ".", column=name)
    if table.rules([name])[name].get("form", "time") in ("date", "datetime"):
        elapsed = since_first(times, grouping)
        entries = np.nanquantile((times - elapsed)[grouping.firsts], [0.1, 0.9])
        if (
            np.ptp(entries)
            > np.nanmedian(np.fmax.reduceat(elapsed[grouping.order], grouping.starts)) / 2
        ):
            return Time(name, _axis("days since the first visit", elapsed), None)
        origin = float(np.nanmin(times))
        label = f"days since {table.show(name, origin)}"
    return Time(name, _axis(label, times - origin), origin, unit)


def _axis(name: str, times: Floats) -> Axis:
    low, high = float(np.nanmin(times)), float(np.nanmax(times))
    return Axis(name, (low + high) / 2, (high - low) / 2 or 1.0, 1.0)


def subject_rows(table: Table, values: Floats | Ints, unknown: int | None, what: Option) -> Ints:
    """The row that gives each subject its one value: the first that is not `unknown`."""
    assert table.arranged is not None
    grouping = table.arranged.grouping
    if (changes := _changes(np.where(values == unknown, np.nan, values), grouping)[0]).any():
        raise InputError(
            f"{table.where(int(changes.argmax()))}: ",
            what,
            " must be the same in all rows of a subject, and this one's rows differ.",
        )
    return grouping.highest((values != unknown) * 1.0)


def require_constant(table: Table, names: Collection[str], option: str) -> None:
    """Refuse columns that must have one value for each subject, and have not."""
    arranged = table.arranged
    varying = arranged.varying if arranged and arranged.subject else ()
    for name in names:
        if name in varying:
            text = f": {quoted(name)} changes from visit to visit. Give one value for each subject."
            raise InputError(Option(option), text, column=name)


def by_subject(visits: Table, subjects: Table, option: str) -> Table:
    """Further columns, given for each visit, with a row for each of the `subjects`."""
    arranged = subjects.arranged
    assert arranged is not None
    varying = frozenset(_varying(visits, arranged.grouping, None, []))
    table = visits.arrange(Arranged(arranged.subject, arranged.grouping, varying, frozenset()))
    require_constant(table, table.names, option)
    return table


def screen_subjects(offered: Table, whole: Table, terms: list[str], keep: set[str]) -> Screening:
    """Varying columns are judged on the visits, beside the `terms`; the others on the subjects."""
    assert whole.arranged is not None
    varying, left_out = [name for name in offered.names if name in whole.arranged.varying], {}
    if varying:
        visits = sample_of(whole.by_visit().select([*terms, *varying]), DIGEST_ROWS)
        left_out = screen(visits, {*keep, *terms}).left_out
    for name in set(varying) - keep - left_out.keys():
        if _labels_visits(cell_keys(whole.by_visit(), name), whole.arranged.grouping):
            text = "a label of the visits: a subject has each value once"
            left_out[name] = Finding.of("visit_label", text, column=name)
    measured = whole.arranged.regressed & (set(varying) - left_out.keys())
    clocks = {name for name in measured - keep if _keeps_time(whole.by_visit(), name)}
    for name in clocks if clocks < measured else ():
        left_out[name] = Finding.of("clock", "another clock: it runs with the time", column=name)
    for name in set(varying) - whole.arranged.regressed - left_out.keys():
        text = f"varying between visits, and neither a number nor up to {MOST_LEVELS} levels"
        left_out[name] = Finding.of("varying", text, column=name)
    if len(left_out) == len(offered.names):
        listing = "; ".join(f"{quoted(name)} is {why.worded()}" for name, why in left_out.items())
        raise InputError(f"{whole.source} has no column to cluster the subjects on: {listing}.")
    found = screen(offered.select(n for n in offered.names if n not in left_out), {*keep, *varying})
    return found._replace(left_out=found.left_out | left_out)


def _keeps_time(visits: Table, name: str) -> bool:
    """Whether the column is named like a time, and advances with the time in every subject, as an
    age or a visit's exact day does. Its clusters would be those of the appointments."""
    arranged = visits.arranged
    if not (arranged and arranged.time and NAMES_A_TIME.search(name) and visits.is_numeric(name)):
        return False
    values = representative(visits.numbers(name))
    rows = pl.DataFrame({"subject": arranged.grouping.owners, "time": arranged.design[:, 0]})
    rows = rows.with_columns(value=values).drop_nans().sort("subject", "time")
    both = pl.col("time", "value")
    steps = rows.select(pl.col("value").diff().over("subject")).drop_nulls().to_numpy()
    in_step = rows.select(both - both.mean().over("subject")).select(pl.corr("time", "value"))
    return bool((steps > 0).sum() > RISING * (steps != 0).sum() and in_step.item() > _IN_STEP)


def _labels_visits(keys: Floats, grouping: Grouping) -> bool:
    """Whether no subject repeats a value, though there are hardly more values than it has visits.
    A visit's number, its planned month or its name then describes the study and not the subject."""
    known = ~np.isnan(keys)
    owners, (_, codes) = grouping.owners[known], np.unique(keys[known], return_inverse=True)
    counts, sizes = np.bincount(codes), np.bincount(owners)
    # The chance that two visits have the same value, and the pairs of one subject that then would.
    coincidence = counts @ (counts - 1) / max(len(codes) * (len(codes) - 1), 1)
    repeats_by_chance = coincidence * (sizes @ (sizes - 1)) / 2
    few_values = coincidence * (sizes @ sizes) >= len(codes) / 2
    if repeats_by_chance < _FEWEST_REPEATS or not few_values:
        return False
    copies = np.unique(owners * len(counts) + codes, return_counts=True)[1]
    return bool(copies @ (copies - 1) / 2 <= _SLIPS * repeats_by_chance)
