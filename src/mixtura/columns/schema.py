"""The columns that a model was fitted on, and how new rows are matched to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from mixtura.errors import InputError
from mixtura.table import Table


@dataclass(frozen=True)
class Schema:
    #: Every column of the input, in order, and those that the model uses.
    names: list[str]
    used: list[str]
    #: Whether the names were the input's own.
    named: bool
    #: How the used columns, and any covariates, are read.
    rules: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, table: Table, used: Sequence[str], covariates: Sequence[str] = ()) -> Self:
        return cls(list(table.names), list(used), table.named, table.rules([*used, *covariates]))

    def align(self, table: Table, owner: str = "the model") -> Table:
        """The same columns in the same order, those of the model under its names and its rules.

        Columns are matched by name, or by position where either side has no names.
        """
        if table.named and (self.named or set(self.used) <= set(table.names)):
            ours = {self._find(table, name): name for name in self.rules or self.used}
            return table.renamed([ours.get(name, name) for name in table.names]).with_rules(
                self.rules
            )
        for names in (self.names, self.used) if self.named else (self.names,):
            if len(names) == len(table.names):
                return table.renamed(names).with_rules(self.rules)
        raise InputError(
            f"X has {len(table.names)} features, but {owner} is expecting {len(self.names)} "
            "features as input. Without names on both sides, columns are matched by position."
        )

    @staticmethod
    def _find(table: Table, name: str) -> str:
        try:
            return table.require(name)
        except InputError as error:
            raise InputError(
                *error.finding.parts, " The model needs it; its cells may be blank.", column=name
            ) from None
