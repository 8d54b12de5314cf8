"""The service's voice: a finding names the page's fields by their labels."""

from mixtura.findings import Finding, Option
from mixtura.table.spelling import printable, quoted
from mixtura.web.job import ROLES
from mixtura.web.labels import CHOICES, LABELS, USE, family_name

_FIELDS = {"n_clusters": "clusters", "random_state": "seed", "sample_weight": "weights"}


def sentence(finding: Finding) -> str:
    return printable(finding.worded(label))


def label(option: Option) -> str:
    """What to choose and where; or plain words, for what the page does not offer."""
    name, value = _FIELDS.get(option.name, option.name), option.value
    if name == "families":
        return _use(None if value is None else family_name(str(value)), option.column)
    if name in ROLES:
        return _use(ROLES[name], None if value is None else str(value))
    if name not in LABELS:
        return f"the setting {quoted(name.replace('_', ' '))}, which these pages do not offer"
    place = quoted(LABELS[name]) + (f" for {quoted(option.column)}" if option.column else "")
    if value is None:
        return place
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    return f"{quoted(CHOICES.get(name, {}).get(text, text))} under {place}"


def _use(choice: str | None, column: str | None) -> str:
    words = quoted(USE) if choice is None else f"{quoted(choice)} under {quoted(USE)}"
    return words if column is None else f"{words} for {quoted(column)}"
