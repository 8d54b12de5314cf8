"""MixtComp's descriptor: which columns to use, and the model of each."""

from dataclasses import dataclass
from typing import Any

from mixtura.errors import InputError
from mixtura.table import delimited
from mixtura.table.files import FilePath, is_json, parsed_json, read_bytes
from mixtura.table.spelling import quoted

# A column's name, its model, and the model's settings.
type _Entry = tuple[str, str, str]


@dataclass(frozen=True)
class Descriptor:
    """What a descriptor says, uninterpreted.

    Attributes
    ----------
    models : dict
        Each listed column's model name, as written.
    settings : dict
        The settings of the columns that have any, such as "nSub: 2, nCoeff: 2".
    """

    models: dict[str, str]
    settings: dict[str, str]


def _error(text: str, column: str | None = None) -> InputError:
    return InputError(text, kind="descriptor", column=column)


def read_descriptor(path: FilePath) -> Descriptor:
    """Read a descriptor in CSV (names, models, perhaps settings) or in JSON."""
    data, source = read_bytes(path)
    data, _ = delimited.as_utf8(data, None, source)
    entries = (
        _from_json(parsed_json(data, source), source) if is_json(data) else _from_csv(data, source)
    )
    models: dict[str, str] = {}
    for name, model, _ in entries:
        if not name or not model:
            lack = (
                f"column {quoted(name)} has no model" if name else f"{quoted(model)} has no column"
            )
            raise _error(f"{source}: {lack}. Give each listed column one model.")
        if name in models:
            raise _error(f"{source} lists column {quoted(name)} twice. Remove one.", name)
        models[name] = model
    return Descriptor(models, {name: settings for name, _, settings in entries if settings})


def _from_csv(data: bytes, source: str) -> list[_Entry]:
    # Settings hold commas of their own, so the names alone decide the separator.
    names = data.lstrip().partition(b"\n")[0].decode()
    separator = next((mark for mark in ";\t," if mark in names), ";")
    grid, _ = delimited.read_grid(data, separator, source)
    rows = [[(cell or "").strip() for cell in row] for row in grid.cells.iter_rows()]
    rows = [row for row in rows if any(row)]
    if len(rows) not in (2, 3):
        raise _error(
            f"{source} is not a descriptor, which has a line of column names, a line of models "
            f"and perhaps a line of settings; this file has {len(rows):,}."
        )
    settings = rows[2] if len(rows) == 3 else [""] * len(rows[0])
    return [entry for entry in zip(rows[0], rows[1], settings, strict=True) if any(entry)]


def _from_json(content: Any, source: str) -> list[_Entry]:
    """{column: {"type": ..., "paramStr": ...}}, {column: model}, or the older list with "id"."""
    if isinstance(content, list) and all(isinstance(entry, dict) for entry in content):
        described = [(entry.get("id"), entry) for entry in content]
    else:
        described = list(content.items()) if isinstance(content, dict) else [(None, None)]
    entries = []
    for name, entry in described:
        fields = entry if isinstance(entry, dict) else {"type": entry}
        model, settings = fields.get("type", fields.get("model")), fields.get("paramStr") or ""
        if not (isinstance(name, str) and isinstance(model, str) and isinstance(settings, str)):
            example = '{"column": {"type": "Gaussian"}}'
            raise _error(f"{source} is not a descriptor. Give it as {example}.")
        entries.append((name.strip(), model.strip(), settings.strip()))
    return entries
