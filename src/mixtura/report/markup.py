"""The HTML templates, in which users' text stays text."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from mixtura.analysis.explanation import Explanation
from mixtura.analysis.notation import p_text, share_text
from mixtura.analysis.profiles import LEADING_TRAITS
from mixtura.report import finding
from mixtura.report.palette import colour
from mixtura.result.fitted import Result
from mixtura.table import printable
from mixtura.version import __version__

_MOST_NAMES, _NOTEBOOK_LINES = 40, 12
#: The element that holds a cluster's name, so that renaming need not draw the page again.
MARKED_NAME = re.compile(
    r'<bdi data-cluster="(?P<place>\d+)" data-tag="(?P<tag>[^"]*)">[^<]*</bdi>'
)


def marked_name(place: int, tag: Any, name: Any) -> Markup:
    """The element that names cluster number `place`. `tag` is its short name in figures."""
    text = str(tag) if str(tag) == str(name) else f"{tag} ({finding.short(name)})"
    form = Markup('<bdi data-cluster="{}" data-tag="{}">{}</bdi>')
    return form.format(place, printable(str(tag)), printable(text))


def fill(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(content, version=__version__)


def notebook_view(fitted: Result, explanation: Explanation | None) -> str:
    """A few lines with no figure. A saved model has no rows to explain its clusters by."""
    return fill(
        "notebook.html",
        fitted=fitted,
        headline=finding.headline(fitted, fitted.summary.n_rows),
        on_the_count=finding.on_the_count(fitted),
        families=finding.grouped(fitted.families),
        most=_NOTEBOOK_LINES,
        traits=explanation and [traits[:LEADING_TRAITS] for traits in explanation.profiles.traits],
    )


def _names(names: list[str], most: int = _MOST_NAMES) -> str:
    more = f", and {len(names) - most:,} more" * (len(names) > most)
    return ", ".join(map(finding.short, names[:most])) + more


def _visible(value: Any) -> Any:
    """Spell out control characters, which could hide or reorder the text around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mixtura.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "colour": colour,
        "names": _names,
        "number": lambda value, digits=0: f"{value:z,.{digits}f}",
        "p_value": p_text,
        "percent": finding.percent,
        "plural": finding.plural,
        "share": share_text,
        "short": finding.short,
    }
    return environment
