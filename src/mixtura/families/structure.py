"""A covariance structure (Celeux and Govaert, 1995): what the clusters' covariances have in common.

Σ_k = λ_k D_k A_k D_kᵀ, and a code's letters say whether the volume λ, the shape A and the
orientation D are Equal across clusters, Varying, or the Identity.

A factor structure is Σ_k = Λ_k Λ_kᵀ + Ψ with one diagonal Ψ (McNicholas and Murphy, 2008). Its code
is EF or VF, for Equal or Varying loadings, and the number of factors.
"""

import re
from typing import NamedTuple, Self

FACTOR_CODE = r"([EV])F([1-9]\d?)"
#: Fewer rows than this say next to nothing of a spread.
_FEWEST_ROWS = 5


class Structure(NamedTuple):
    volume: str
    shape: str
    orientation: str
    factors: int = 0

    @classmethod
    def parse(cls, code: str) -> Self:
        if match := re.fullmatch(FACTOR_CODE, code):
            return cls("E", match[1], match[1], int(match[2]))
        if code not in CODES:
            raise ValueError(f"the covariance {code} is unknown")
        return cls(code[0], code[1], code[2])

    @property
    def code(self) -> str:
        if self.factors:
            return f"{self.orientation}F{self.factors}"
        return self.volume + self.shape + self.orientation

    @property
    def spherical(self) -> bool:
        return self.shape == "I"

    @property
    def correlated(self) -> bool:
        return self.orientation != "I"

    def n_parameters(self, n_clusters: int, d: int) -> int:
        copies = {"I": 0, "E": 1, "V": n_clusters}
        if q := self.factors:
            return d + copies[self.orientation] * (d * q - q * (q - 1) // 2)
        sizes = (self.volume, 1), (self.shape, d - 1), (self.orientation, d * (d - 1) // 2)
        return sum(copies[letter] * size for letter, size in sizes)

    def rows_needed(self, d: int) -> int:
        """The fewest rows from which one cluster can learn the parameters that are its own."""
        if self.orientation == "V":
            return max(_FEWEST_ROWS, (2 * self.factors or d) + 2)
        return _FEWEST_ROWS if "V" in (self.volume, self.shape) else 1

    def supported(self, n_rows: float, n_clusters: int, d: int) -> bool:
        shared = n_clusters + (self.factors or d) if self.correlated else 0
        # With under ten rows a factor, a cluster's own loadings fit noise, and BIC believes them.
        for_loadings = 10 * self.factors * (self.orientation == "V" and n_clusters > 1)
        return n_rows >= n_clusters * max(self.rows_needed(d), for_loadings) and n_rows > shared

    def simplest(self, n_clusters: int, d: int) -> Self:
        """The first structure that means the same with one cluster or one column."""
        same = self.parse(self.code.replace("V", "E")) if n_clusters == 1 else self
        return type(self)(same.volume, "I", "I") if d == 1 else same


CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
ALIASES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}
EII, EEI, VEI, VVI, EEE, VEE, EVV, VVV = map(
    Structure.parse, ("EII", "EEI", "VEI", "VVI", "EEE", "VEE", "EVV", "VVV")
)
