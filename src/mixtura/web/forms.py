"""The upload form, and the choices for a run. A field is named after its command-line option."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.conf import settings
from django.core.paginator import Paginator

from mixtura.spec.defaults import MAX_CLUSTERS
from mixtura.web import uses
from mixtura.web.config import MB
from mixtura.web.job import ROLES, SINGLE_ROLES
from mixtura.web.labels import CHOICES, LABELS, USE, family_name
from mixtura.web.models import Run

_COLUMNS_A_PAGE = 100
#: The reading options that belong to one sheet.
_OF_A_SHEET = ("header", "header_row")


def _choice(name: str) -> forms.ChoiceField:
    return forms.ChoiceField(label=LABELS[name], choices=CHOICES[name], required=False)


def _text(name: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=LABELS[name], help_text=help_text, max_length=200, required=False)


def _positive(name: str, allowed: Callable[[float], bool], rule: str, **attrs: str) -> forms.Field:
    def check(value: Decimal) -> None:
        if not (float(value) > 0 and allowed(float(value))):
            raise forms.ValidationError(rule)

    return forms.DecimalField(
        label=LABELS[name],
        validators=[check],
        error_messages={"invalid": rule},
        widget=forms.TextInput({"inputmode": "decimal", **attrs}),
        required=False,
    )


class UploadForm(forms.Form):
    file = forms.FileField(
        label="Table",
        error_messages={"required": "Choose a file.", "empty": "The file is empty."},
    )
    #: Tells a double click from a second upload.
    token = forms.CharField(widget=forms.HiddenInput, initial=secrets.token_hex, required=False)

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.fields["token"].show_hidden_initial = False
        self.limits = settings.MIXTURA.limits
        field = self.fields["file"]
        field.help_text = (
            f"CSV, Excel, Parquet, SPSS, Stata or SAS, up to {self.limits.upload_mb:,} MB. Or a "
            "zip of data.csv, with descriptor.csv and param.ini if you have them."
        )
        field.widget.attrs |= {
            "data-limit": str(self.limits.upload_mb * MB),
            "data-complaint": self.limits.upload_complaint,
        }

    def clean_file(self) -> Any:
        if self.cleaned_data["file"].size > self.limits.upload_mb * MB:
            raise forms.ValidationError(self.limits.upload_complaint)
        return self.cleaned_data["file"]


class ReadingForm(forms.Form):
    sheet = _text("sheet", "Of a workbook: its name, or its number from 1.")
    separator = _choice("separator")
    decimal = _choice("decimal")
    dates = _choice("dates")
    header = _choice("header")
    header_row = forms.IntegerField(label=LABELS["header_row"], min_value=1, required=False)
    missing = _text("missing", "Besides a blank and ?, such as NA,-999 or NA;-9,5.")
    encoding = _text("encoding", "Such as utf-8 or cp1252.")
    descriptor = _choice("descriptor")


class FitForm(forms.Form):
    clusters = forms.RegexField(
        r"^[1-9][0-9]{0,3}( *[-,] *[1-9][0-9]{0,3})*$",
        label=LABELS["clusters"],
        help_text="Leave it blank to have it chosen, or give 3, 2-6 or 2,4,8.",
        error_messages={"invalid": "Give a number from 1, a range or a list: 3, 2-6 or 2,4,8."},
        widget=forms.TextInput({"placeholder": "Automatic"}),
        max_length=200,
        required=False,
        strip=True,
    )
    min_share = _positive(
        "min_share",
        lambda share: share < 0.5,
        "Give a number above 0 and below 0.5, such as 0.05 for 5% of the rows.",
        placeholder="Any, or such as 0.05 for 5%",
    )
    covariance = _choice("covariance")
    criterion = _choice("criterion")
    weight_kind = _choice("weight_kind")
    seed = forms.IntegerField(label=LABELS["seed"], min_value=0, max_value=2**31, required=False)

    def clean_clusters(self) -> str:
        text = self.cleaned_data["clusters"]
        for part in filter(None, text.split(",")):
            ends = list(map(int, part.split("-")))
            if len(ends) > 2 or ends != sorted(ends):
                raise forms.ValidationError(
                    f"A range goes from the smaller number to the larger: {min(ends)}-{max(ends)}."
                )
            if ends[-1] > MAX_CLUSTERS:
                raise forms.ValidationError(f"The limit is {MAX_CLUSTERS:,} clusters.")
        return text


class Choices:
    """All that can be chosen for a run, with one page of its columns.

    `asked` has the `page` and the `search` that the page shows. `posted` is what the browser sent;
    without it the stored choices are shown.
    """

    use_label = USE

    def __init__(
        self, run: Run, asked: Mapping[str, str], posted: Mapping[str, str] | None = None
    ) -> None:
        self.run, page, search = run, asked.get("page"), asked.get("search", "")
        self.reading = ReadingForm(posted, initial=run.reading)
        self.fit = FitForm(posted, initial=run.options)
        if run.applies:
            del self.reading.fields["descriptor"]
        if sheets := run.last_reading.get("sheets"):
            names = dict.fromkeys([*sheets, *filter(None, [run.reading.get("sheet")])])
            listed = [("", "The fullest"), *zip(names, names, strict=True)]
            self.reading.fields["sheet"].widget = forms.Select(choices=listed)
            self.reading.fields["sheet"].help_text = ""
        self.columns, self.search = run.found_columns, search.strip()
        self.matching = [c for c in self.columns if self.search.casefold() in c["name"].casefold()]
        self.page = Paginator(self.matching, _COLUMNS_A_PAGE, orphans=20).get_page(page)
        self.uses = dict(run.columns)
        self.weights = forms.Form(posted)
        for column in self.page:
            rule, about = "Give a number above 0, up to 100.", f"Weight of {column['name']}"
            attrs = {"placeholder": "1", "aria-label": about}
            field = _positive("column_weights", lambda weight: weight <= 100, rule, **attrs)
            field.initial = run.options.get("column_weights", {}).get(column["name"])
            self.weights.fields[_field_name(column, "weight")] = field
        if posted:
            for column in self.page:
                self._set(column, posted.get(_field_name(column)))
            if "set_all" in posted:
                for column in self.matching:
                    self._set(column, posted.get("use_of_all"))

    def _set(self, column: dict[str, Any], use: Any) -> None:
        if use in ("", *ROLES, *column["offered"]) and not column.get("made"):
            self.uses[column["name"]] = use

    def uses_of_all(self) -> list[tuple[str, str]]:
        offered = dict.fromkeys(*column["offered"] for column in self.matching)
        roles = ((role, label) for role, label in ROLES.items() if role not in SINGLE_ROLES)
        return [*roles, *_family_choices(offered)]

    def is_valid(self) -> bool:
        return self.reading.is_valid() & self.fit.is_valid() & self.weights.is_valid()

    def chosen(self, with_reading: bool) -> dict[str, dict[str, Any]]:
        """The values to store in the run. A field with a fault keeps its stored value."""
        self.is_valid()
        reading, options = self.run.reading, dict(self.run.options)
        if self.columns:
            typed = self.weights.cleaned_data
            names = {_field_name(column, "weight"): column["name"] for column in self.page}
            weights = options.get("column_weights", {}) | {names[key]: typed[key] for key in typed}
            options |= _texts(self.fit.cleaned_data) | {"column_weights": _given(_texts(weights))}
        if with_reading:
            reading = self._with_header(_given(_texts(self.reading.cleaned_data)), options)
        return {"reading": reading, "options": _given(options), "columns": _given(self.uses)}

    def _with_header(self, reading: dict[str, str], options: dict[str, Any]) -> dict[str, str]:
        """On a change of sheet, put the old one's header aside in `options`, and take the new's."""
        before, headers = self.run.reading, options.get("headers", {})
        if before.get("sheet") == reading.get("sheet"):
            return reading
        header = {name: before[name] for name in _OF_A_SHEET if name in before}
        options["headers"] = headers | {before.get("sheet", ""): header}
        edited = {name: value for name, value in reading.items() if header.get(name) != value}
        return headers.get(reading.get("sheet", ""), {}) | edited

    def obstacle(self) -> str | None:
        """A message on why the fit would surely fail, or None."""
        applied = uses.applicable(self.columns, self.uses)
        counts = Counter(applied.values())
        for role in SINGLE_ROLES:
            if counts[role] > 1:
                return f'Only one column can be set to "{ROLES[role]}".'
        if not self.columns:
            return None
        n_rows, options = self.run.last_reading["n_rows"], self.fit.cleaned_data
        least = min(map(int, re.findall(r"\d+", options["clusters"])), default=1)
        if least > n_rows:
            return f"The table has {n_rows:,} rows, too few for {least:,} clusters."
        if least * (share := options["min_share"] or 0) >= 1:
            return f"{least} clusters cannot each hold {share} of the rows. Lower one of the two."
        if all(applied.get(c["name"]) in ROLES for c in self.columns if not c.get("made")):
            return "Every column is kept out of the fit. Keep one in."
        unchanged = (column for column in self.columns if column["name"] not in applied)
        return next((column["fault"] for column in unchanged if column["fault"]), None)

    def has_faults(self) -> bool:
        return any(column["fault"] for column in self.columns)

    @cached_property
    def in_use(self) -> set[str]:
        return set(uses.in_use(self.columns, self.uses))

    def address(self, page: Any = None, search: str | None = None) -> str:
        """The address of this page of columns, or of another."""
        query = {
            "page": page or self.page.number,
            "search": self.search if search is None else search,
        }
        asked = urlencode({name: value for name, value in query.items() if value not in ("", 1)})
        return self.run.get_absolute_url() + f"?{asked}" * bool(asked)

    def rows(self) -> Iterator[dict[str, Any]]:
        for column in self.page:
            yield column | {
                "field": _field_name(column),
                "use": self.uses.get(column["name"], ""),
                "in_use": column["name"] in self.in_use,
                "weight": self.weights[_field_name(column, "weight")],
                "understood": [family_name(family) for family in column["families"]],
                "options": [*ROLES.items(), *_family_choices(column["offered"])],
            }


def _family_choices(families: Iterable[str]) -> list[tuple[str, str]]:
    return [(family, family_name(family)) for family in families]


def _field_name(column: dict[str, Any], kind: str = "column") -> str:
    """Made from the name, not the position, so that an open page survives a new reading."""
    return f"{kind}-" + hashlib.sha256(ascii(column["name"]).encode()).hexdigest()[:16]


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: "" if value is None else str(value) for name, value in values.items()}


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
