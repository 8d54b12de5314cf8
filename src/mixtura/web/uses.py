"""What a run's choices mean for its columns. The page and the jobs both ask here.

Leaving one column out can let another in, and only the fit's own preparation knows when. So a fit
starts only once a reading has run that preparation on its choices, and found the columns shown.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from mixtura.web.job import ROLES

#: The columns of a reading, as `digests` describes them.
type Columns = Sequence[Mapping[str, Any]]


def applicable(columns: Columns, chosen: Mapping[str, str]) -> dict[str, str]:
    """The uses that hold for these columns. Those chosen for another sheet's wait for it.

    A column that restates one with a role, such as a compared outcome, must not stand in for it.
    """
    offered = {
        column["name"]: (*ROLES, *column["offered"]) for column in columns if not column.get("made")
    }
    uses = {name: use for name, use in chosen.items() if use in offered.get(name, ())}
    apart = {name for name, use in uses.items() if use in ROLES and use != "ignore"}
    restating = (c["name"] for c in columns if apart.intersection(c.get("follows", ())))
    return dict.fromkeys(restating, "ignore") | uses


def in_use(columns: Columns, chosen: Mapping[str, str]) -> list[str]:
    """The names of the columns that the page shows as fitted."""
    uses = applicable(columns, chosen)

    def is_fitted(column: Mapping[str, Any]) -> bool:
        if use := uses.get(column["name"]):
            return use not in ROLES
        return bool(column["families"]) and uses.keys().isdisjoint(column.get("joins", ()))

    return [column["name"] for column in columns if is_fitted(column)]


def weights_in_use(
    columns: Columns, chosen: Mapping[str, str], weights: Mapping[str, str]
) -> dict[str, str]:
    """The weights of the columns that are fitted."""
    return {name: weights[name] for name in in_use(columns, chosen) if name in weights}
