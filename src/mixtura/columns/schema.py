"""The columns that a model was fitted on, and how new rows are matched to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from mixtura.columns.arrangement import Arrangement
from mixtura.columns.domains import Domain
from mixtura.columns.plain_cells import plain_cells
from mixtura.errors import InputError
from mixtura.table import Numbers, Table


@dataclass(frozen=True)
class Schema:
    #: Every column of the input, in order, and those that the model uses.
    names: list[str]
    used: list[str]
    #: Whether the names were the input's own.
    named: bool
    #: How the used columns, and any covariates, are read.
    rules: dict[str, dict[str, Any]]
    #: The fields of a `Domain` for each column of numbers that may be filled.
    domains: dict[str, list[Any]] = field(default_factory=dict)
    arrangement: Arrangement | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        used: Sequence[str],
        covariates: Sequence[str] = (),
        derived: Sequence[str] = (),
        arrangement: Arrangement | None = None,
    ) -> Self:
        """The `derived` columns are left out of the model, and filled from those in it."""
        dummies = [*table.amendments(name).get("indicators", ()) for name in used]
        table, terms = table.as_given(), arrangement.columns if arrangement else ()
        rules = table.rules([*dummies, *used, *covariates, *terms])
        if arrangement and arrangement.subject:
            # New subjects may be named in any way.
            rules[arrangement.subject] = {}
        domains = {
            name: list(Domain.of(table, name))
            for name in (*used, *derived)
            if isinstance(plain_cells(table, name), Numbers)
        }
        return cls(list(table.given), list(used), table.named, rules, domains, arrangement)

    def arranged(self, table: Table) -> Table:
        """A table that is aligned, with a row for each subject if the model has subjects."""
        return self.arrangement.applied(table) if self.arrangement else table

    def align(self, table: Table, owner: str = "the model") -> Table:
        """The table, with the model's columns given the model's names and read by its rules.

        Columns are matched by name, or by position where either side has no names.
        """
        if table.named and (self.named or set(self.used) <= set(table.names)):
            joined = {name for name, rule in self.rules.items() if "indicators" in rule}
            ours = {self._find(table, n): n for n in self.rules or self.used if n not in joined}
            renamed = table.renamed([ours.get(name, name) for name in table.names])
            return renamed.with_rules(self.rules)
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
