"""The upload form, and the choices for a run. A field is named after its command-line option."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from django import forms
from django.conf import settings
from django.core.paginator import Paginator

from mixtura.web.config import MB
from mixtura.web.job import ROLES
from mixtura.web.labels import CHOICES, LABELS, USE, family_name
from mixtura.web.models import Run

_COLUMNS_A_PAGE = 100
_SINGLE = ("labels", "weights")


def _choice(name: str) -> forms.ChoiceField:
    return forms.ChoiceField(label=LABELS[name], choices=CHOICES[name], required=False)


def _text(name: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=LABELS[name], help_text=help_text, max_length=200, required=False)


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
    covariance = _choice("covariance")
    criterion = _choice("criterion")
    weight_kind = _choice("weight_kind")
    seed = forms.IntegerField(label=LABELS["seed"], min_value=0, max_value=2**31, required=False)


class Choices:
    """All that can be chosen for a run, with one page of its columns.

    `asked` has the `page` and the `search` among the columns. `posted` is what the browser sent;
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
        found = run.understanding or {}
        if sheets := found.get("sheets"):
            names = dict.fromkeys([*sheets, *filter(None, [run.reading.get("sheet")])])
            listed = [("", "The fullest"), *zip(names, names, strict=True)]
            self.reading.fields["sheet"].widget = forms.Select(choices=listed)
            self.reading.fields["sheet"].help_text = ""
        self.columns, self.search = found.get("columns", []), search.strip()
        self.matching = [c for c in self.columns if self.search.casefold() in c["name"].casefold()]
        self.page = Paginator(self.matching, _COLUMNS_A_PAGE, orphans=20).get_page(page)
        self.uses = dict(run.columns)
        if posted:
            for column in self.columns:
                self._set(column, posted.get(_field_name(column)))
            if "set_all" in posted:
                for column in self.matching:
                    self._set(column, posted.get("use_of_all"))

    def _set(self, column: dict[str, Any], use: Any) -> None:
        if use in ("", *ROLES, *column["offered"]):
            self.uses[column["name"]] = use

    def uses_of_all(self) -> list[tuple[str, str]]:
        offered = dict.fromkeys(family for column in self.matching for family in column["offered"])
        roles = ((role, label) for role, label in ROLES.items() if role not in _SINGLE)
        return [*roles, *_family_choices(offered)]

    def is_valid(self) -> bool:
        return self.reading.is_valid() & self.fit.is_valid()

    def chosen(self) -> dict[str, dict[str, str]]:
        """The values to store in the run. A page with no columns leaves the fit's options alone."""
        options = _given(self.fit.cleaned_data) if self.columns else self.run.options
        reading = _given(self.reading.cleaned_data)
        return {"reading": reading, "options": options, "columns": _given(self.uses)}

    def obstacle(self) -> str | None:
        """A message on why the fit would surely fail, or None."""
        counts = Counter(self.uses.values())
        for role, label in ROLES.items():
            if role in _SINGLE and counts[role] > 1:
                return f'Only one column can be set to "{label}".'
        found, asked = self.run.understanding, re.findall(r"\d+", self.fit.cleaned_data["clusters"])
        if found and asked and (least := min(map(int, asked))) > found["n_rows"]:
            return f"The table has {found['n_rows']:,} rows, too few for {least:,} clusters."
        if self.columns and all(self.uses.get(c["name"]) in ROLES for c in self.columns):
            return "Every column is kept out of the fit. Keep one in."
        unchanged = (column for column in self.columns if not self.uses.get(column["name"]))
        return next((column["fault"] for column in unchanged if column["fault"]), None)

    def has_faults(self) -> bool:
        return any(column["fault"] for column in self.columns)

    def rows(self) -> Iterator[dict[str, Any]]:
        for column in self.page:
            yield column | {
                "field": _field_name(column),
                "use": self.uses.get(column["name"], ""),
                "understood": [family_name(family) for family in column["families"]],
                "options": [*ROLES.items(), *_family_choices(column["offered"])],
            }


def _family_choices(families: Iterable[str]) -> list[tuple[str, str]]:
    return [(family, family_name(family)) for family in families]


def _field_name(column: dict[str, Any]) -> str:
    """Made from the name, not the position, so that an open page survives a new reading."""
    return "column-" + hashlib.sha256(ascii(column["name"]).encode()).hexdigest()[:16]


def _given(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value not in ("", None)}
