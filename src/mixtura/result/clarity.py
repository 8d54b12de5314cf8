"""How clear the choice of clusters was, in one word. docs/search.md gives what each is worth."""

from collections.abc import Mapping
from typing import Any, Literal

type Verdict = Literal["none", "doubtful", "close", "fair", "clear"]

#: The chance of no groups above which that is the answer. It is over a half, since a doubtful
#: partition is of more use than none, and low enough to leave nine planted clouds in ten whole.
NO_GROUPS = 0.6
#: Of planted single clouds that are split all the same, most have a chance of no groups above this.
_DOUBT = 0.15
#: Expected adjusted Rand indices at which about 95% and 85% of the rows of two equal groups agree.
_CLEAR, _FAIR = 0.8, 0.5


def verdict(choice: Mapping[str, Any]) -> Verdict:
    """Grade a `Summary.choice`. "none" and "doubtful" concern whether there are groups at all."""
    if choice["no_groups"] > _DOUBT:
        return "none" if choice["no_groups"] > NO_GROUPS else "doubtful"
    agreement = choice["agreement"]
    return "clear" if agreement >= _CLEAR else "fair" if agreement >= _FAIR else "close"


def support_of(choice: Mapping[str, Any]) -> dict[int, float]:
    """Each number of clusters with its weight. JSON holds the numbers as text."""
    return {int(count): weight for count, weight in choice.get("support", {}).items()}
