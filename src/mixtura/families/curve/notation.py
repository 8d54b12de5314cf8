"""Curves as text, `time:value,time:value,...`, and the settings of their model."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mixtura.arrays import Floats
from mixtura.errors import InputError
from mixtura.families.numeric import LARGEST
from mixtura.families.solitary import MOSTLY
from mixtura.table import markers
from mixtura.table.spelling import quoted

MAX_SEGMENTS, MAX_COEFFICIENTS = 20, 6

_COUNTS = {"segments": MAX_SEGMENTS, "coefficients": MAX_COEFFICIENTS}
_SYNONYMS = {"nsub": "segments", "ncoeff": "coefficients"}
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_BEGINS = re.compile(r"[-+.\d][-+.\deE]*\s*:[^:,;]*[,;]")
_CLOCKS = re.compile(r"(([01]?\d|2[0-4]):[0-5]\d[,;\s]*)+")
_PADDED = re.compile(r"\b0\d")
#: Lists of fewer pairs than this are as likely to be scores or times of day.
_LONG = 6


def parse(texts: Sequence[str]) -> list[Floats | None]:
    """Each text's times and values, (2, points), in order of time; None if it is malformed.

    A point whose value is marked missing is dropped.
    """
    text, time, value = pl.col("text"), pl.col("time"), pl.col("value")
    pairs = text.str.replace_all(";", ",", literal=True).str.strip_chars_end(", ").str.split(",")
    points = (
        pl.DataFrame({"text": texts}, schema={"text": pl.String})
        .select(pairs)
        .with_row_index("cell")
        .explode("text")
        .select("cell", text.str.splitn(":", 2).struct.rename_fields(["time", "value"]))
        .unnest("text")
        .with_columns(time.str.strip_chars(), value.str.strip_chars())
    )
    numbers = np.array([points[name].cast(pl.Float64, strict=False) for name in ("time", "value")])
    cells, sound = points["cell"].to_numpy().astype(np.intp), np.abs(numbers) <= LARGEST
    kept = sound.all(axis=0)
    marked = points["value"].filter(~kept).str.to_lowercase().is_in(list(markers.ALL))
    wrong = set(cells[~kept][~(sound[0, ~kept] & marked.fill_null(False).to_numpy())].tolist())
    numbers, cells = numbers[:, kept], cells[kept]
    if ((np.diff(numbers[0]) < 0) & (np.diff(cells) == 0)).any():
        numbers = numbers[:, np.lexsort((numbers[0], cells))]
    ends = np.searchsorted(cells, np.arange(len(texts) + 1)).tolist()
    return [None if i in wrong else numbers[:, ends[i] : ends[i + 1]] for i in range(len(texts))]


def spell(times: Floats, values: Floats) -> list[str]:
    """A text for each row of `values`, (n, points), at the same `times`."""
    prefixes = pl.Series(times).cast(pl.String).str.strip_suffix(".0") + ":"
    pairs = prefixes.gather(np.tile(np.arange(len(times)), len(values)))
    pairs += pl.Series(values.ravel()).cast(pl.String)
    return pairs.reshape((-1, len(times))).arr.join(",").to_list()


def look_like_curves(texts: Sequence[str]) -> bool:
    """Whether most texts are curves, and not lists of scores or of times of day."""
    listed = [text for text in texts if _BEGINS.match(text)]
    if not listed or len(listed) < len(texts) / 2:
        return False
    lengths = [curve.shape[1] for curve in parse(texts) if curve is not None]
    if len(lengths) < MOSTLY * len(texts) or np.median(lengths) < 3:
        return False
    long = np.median(lengths) >= _LONG
    clocks = [text for text in listed if _CLOCKS.fullmatch(text)]
    if len(clocks) >= MOSTLY * len(listed) and (not long or any(map(_PADDED.search, clocks))):
        return False
    return bool(long) or sum(map(_in_order, listed)) >= MOSTLY * len(listed)


def _in_order(text: str) -> bool:
    times = pl.Series(re.findall(r"([^,;:\s]+)\s*:", text)).cast(pl.Float64, strict=False)
    return bool((np.diff(times.to_numpy()) > 0).all())


def read_settings(text: str, place: str, name: str) -> dict[str, Any]:
    """From "segments=3,shared=true", or MixtComp's "nSub: 2, nCoeff: 2" and its model's name."""
    settings: dict[str, Any] = {}
    for part in filter(str.strip, re.split("[,;]", text)):
        key, _, value = map(str.strip, part.lower().replace("=", ":").partition(":"))
        key = _SYNONYMS.get(key, key)
        if key == "model":
            settings.setdefault("shared", "sharedalpha" in value)
        elif key == "shared" and value in _TRUTHS:
            settings[key] = _TRUTHS[value]
        elif re.fullmatch("[0-9]{1,9}", value) and 1 <= int(value) <= _COUNTS.get(key, 0):
            settings[key] = int(value)
        else:
            raise InputError(
                f"{place}: {quoted(part.strip())} is not a setting of a curve. Give segments "
                f"(nSub) from 1 to {MAX_SEGMENTS}, coefficients (nCoeff) from 1 to "
                f"{MAX_COEFFICIENTS}, and shared as true or false.",
                kind="family_settings",
                column=name,
            )
    return settings
