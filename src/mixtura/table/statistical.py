"""Files of SPSS, Stata and SAS, with their value labels. Declared missing values are missing."""

import codecs
import io
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import polars as pl
lazy import pyreadstat

from mixtura.errors import InputError
from mixtura.findings import Finding, Option
from mixtura.table import codebook, containers, delimited, limits
from mixtura.table.assembly import assembled
from mixtura.table.conventions import Options
from mixtura.table.origin import Origin
from mixtura.table.spelling import number_text, quoted
from mixtura.table.table import Table

#: How each kind begins, by pyreadstat's name for it.
_SIGNATURES = {
    "sav": rb"\$FL[23]@",
    "por": rb"(?s).{456,470}" + rb"\s*".join(bytes([letter]) for letter in b"SPSSPORT"),
    "dta": rb"<stata_dta>|[\x69-\x73][\x01\x02]\x01\x00",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "sas7bcat": rb"\x00{12}\xc2\xea\x81\x63",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
SAS = ("sas7bdat", "xport")
#: SAS transport files, and those of Stata before version 14, do not state their encoding.
_UNSTATED = re.compile(rb"HEADER RECORD|[\x69-\x73]|<stata_dta><header><release>117")
#: Latin-1 has a character for every byte, so it reads any intact file and gives its bytes back.
_LATIN = "iso8859-1"
_DAY = 24 * 3600
#: A column of times that all exceed this holds moments, of which only the clock is shown.
_YEAR = 365 * _DAY


def kind_of(data: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def read(
    data: bytes,
    source: str,
    encoding: str | None,
    catalog: tuple[bytes, str] | None,
    options: Options,
) -> Table:
    """`catalog` is the content and the name of a SAS catalog."""
    kind = kind_of(data)
    if kind == "sas7bcat":
        advice = "Give the data file, and this one with ", Option("catalog"), "."
        raise InputError(f"{source} holds SAS labels and no table. ", *advice, kind="unreadable")
    load, frame, about, notices = _decoded(data, source, encoding)
    containers.check_shape(frame.shape, source)
    frame = pl.DataFrame(list(map(containers.from_polars, frame)))
    frame = frame.with_columns(_stored_cells(load, frame, kind))
    label_sets = _sas_labels(about, *catalog, encoding) if catalog else about.variable_value_labels
    declared = {}
    if kind == "sav":
        declared = load(metadataonly=True, user_missing=True)[1].missing_ranges
    columns, rules = {}, {}
    for name, cells in frame.to_dict().items():
        text = about.readstat_variable_types[name] == "string"
        labels = _labels(label_sets.get(name, {}), declared.get(name, []), text)
        measure = about.variable_measure.get(name)
        if text and labels:
            cells, rules[name] = codebook.read_text(cells, labels, measure)
        elif not (text or cells.dtype.is_temporal()):
            tags = cells.str.extract(r"^(\.\D)$").drop_nulls() if cells.dtype == pl.String else ()
            labels |= {tag: labels.get(tag, tag) for tag in sorted({*tags})}
            cells, rules[name] = codebook.read(cells, labels, measure, options.missing)
        columns[name] = cells
    origin = Origin(source, notices=tuple(notices))
    return assembled(list(columns), list(columns.values()), origin, options).with_rules(rules)


def _loaded(data: bytes, source: str, encoding: str | None, **options: Any) -> tuple[Any, Any]:
    kind = kind_of(data)
    if encoding and kind != "por":  # A portable file has its own table of characters.
        options["encoding"] = encoding
    try:
        load = getattr(pyreadstat, f"read_{kind}")
        frame, about = load(io.BytesIO(data), **{"output_format": "polars"} | options)
    except pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError:
        raise InputError(
            f"{source} is a damaged SPSS, Stata or SAS file. Copy or save it again.",
            kind="unreadable",
        ) from None
    limits.COLUMNS.check(about.number_columns or 0, source)
    return frame, about


def _decoded(
    data: bytes, source: str, encoding: str | None
) -> tuple[Callable[..., Any], pl.DataFrame, Any, list[Finding]]:
    """A loader in the right encoding, the cells and the metadata, and a notice of any guess."""
    load, notices = partial(_loaded, data, source), list[Finding]()
    if kind_of(data) != "sas7bcat":
        load(_LATIN, metadataonly=True)  # Too many columns are refused before any cell is read.
    if encoding is None and not _UNSTATED.match(data):
        with suppress(InputError):
            return partial(load, None), *load(None), notices
    if encoding is None:
        frame, about = load(_LATIN)
        labels = (*labels.values() for labels in about.value_labels.values())
        cells = (*c.unique().drop_nulls() for c in frame if c.dtype == pl.String)
        texts = {*frame.columns, *filter(None, about.column_labels), *labels, *cells}
        if not (foreign := sorted(text for text in texts if not text.isascii())):
            return partial(load, _LATIN), frame, about, notices
        encoding, notices = delimited.guessed_encoding("\n".join(foreign).encode(_LATIN))
    with suppress(LookupError, InputError):
        # iconv knows Python's own names for encodings, but not all their aliases.
        name = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig").replace("_", "-")
        return partial(load, name), *load(name), notices
    load(_LATIN)
    raise InputError(
        f"The text in {source} cannot be read as {quoted(encoding or 'utf-8')}. Give ",
        Option("encoding"),
        " the encoding it was saved in, such as cp1252 or cp1251.",
        kind="encoding",
    )


def _stored_cells(
    load: Callable[..., Any], frame: pl.DataFrame, kind: str | None
) -> list[pl.Series]:
    """Columns read again for what pyreadstat drops: a duration's days, and tags such as .a."""
    changed = []
    if clocks := [cells.name for cells in frame if cells.dtype == pl.Time]:
        for ticks in load(usecols=clocks, disable_datetime_conversion=True)[0]:
            seconds = ticks / (1000 if kind == "dta" else 1)
            if not (seconds.is_between(0, _DAY, "left").all() or (seconds > _YEAR).all()):
                changed.append((seconds * 10**6).round().cast(pl.Int64).cast(pl.Duration("us")))
    incomplete = [cells.name for cells in frame if cells.dtype.is_numeric() and cells.has_nulls()]
    if incomplete and kind in ("dta", "sas7bdat"):
        columns, about = load(usecols=incomplete, user_missing=True, output_format="dict")
        for name in about.missing_user_values:
            codes = [None if cell is None else _code(cell, False) for cell in columns[name]]
            changed.append(pl.Series(name, codes))
    return changed


def _code(value: float | str, text: bool) -> str:
    """A code as text. In a column of numbers, a letter is the tag of a missing value."""
    if isinstance(value, str):
        return value if text else f".{value.lower()}"
    return number_text(value)


def _labels(labels: Mapping[Any, str], declared: list[Any], text: bool) -> dict[str, str]:
    """The labels in order of their codes, without those that are `declared` missing."""
    return {
        _code(value, text): labels[value].strip()
        for value in sorted(labels, key=lambda value: (isinstance(value, str), value))
        if value == value and not any(span["lo"] <= value <= span["hi"] for span in declared)
    }


def _sas_labels(about: Any, data: bytes, source: str, encoding: str | None) -> dict[str, Any]:
    """For each column, the labels of its format, whose name may end in a width: YESNO8."""
    if kind_of(data) != "sas7bcat":
        advice = "Give ", Option("catalog"), " the sas7bcat file that came with the data."
        raise InputError(f"{source} is not a SAS catalog. ", *advice, kind="option")
    formats = _decoded(data, source, encoding)[2].value_labels
    by_name = {name.upper().rstrip("."): labels for name, labels in formats.items()}
    return {
        column: by_name.get((name or "").upper().rstrip(".0123456789"), {})
        for column, name in about.original_variable_types.items()
    }
