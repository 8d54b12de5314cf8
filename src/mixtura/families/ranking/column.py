"""A column of rankings: its items, and its cells as stems."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from mixtura.arrays import Bools, Floats, Ints
from mixtura.errors import InputError
from mixtura.families.base import Column
from mixtura.families.ranking.notation import SEPARATORS, Parser, Stem, most_stems, stems, survey
from mixtura.families.solitary import MOSTLY, Parsed, distinct_texts, some_texts
from mixtura.findings import Option
from mixtura.table import Table, level_key
from mixtura.table.cells import MISSING
from mixtura.table.spelling import quoted

#: The likelihood costs m × 2^m operations a ranking.
MAX_ITEMS = 12
_GLANCE, _SURVEY = 60, 5000
_OPEN_PLACE = re.compile(rf"(?i)\{{|(^|[{SEPARATORS}])\W*(\?|na)\W*($|[{SEPARATORS}])")


class Stems(NamedTuple):
    """Stems as arrays, each with the cell or row that it belongs to. Owners never decrease."""

    known: Ints  #: (S,)
    orders: Ints  #: (S, m)
    owners: Ints  #: (S,)

    @classmethod
    def of(cls, cells: Sequence[Sequence[Stem]], n_items: int) -> Self:
        every = list(chain.from_iterable(cells))
        orders = np.array([stem.order for stem in every], dtype=np.int8).reshape(-1, n_items)
        owners = np.arange(len(cells)).repeat([len(cell) for cell in cells])
        return cls(np.array([stem.known for stem in every], dtype=np.int8), orders, owners)

    def take(self, index: Ints | Bools) -> Self:
        return type(self)(self.known[index], self.orders[index], self.owners[index])


@dataclass(frozen=True, kw_only=True)
class Rankings(Parsed):
    stems: tuple[tuple[Stem, ...], ...]

    @cached_property
    def incomplete(self) -> Bools:
        codes, which = np.unique(self.codes, return_inverse=True)
        partial = [c == MISSING or _partial(self.stems[c], self.levels[c]) for c in codes.tolist()]
        return np.array(partial, dtype=bool)[which]


def _partial(cell: Sequence[Stem], text: str) -> bool:
    """Whether a ranking is to be filled in. That includes one whose only open place is certain."""
    unsure = len(cell) > 1 or cell[0].known < len(cell[0].order) - 1
    return unsure or bool(_OPEN_PLACE.search(text))


@dataclass(frozen=True)
class Ranking(Column):
    items: tuple[str, ...]
    #: What stands between two places, with the spaces that the column has there.
    separator: str

    family = "ranking"
    mixtcomp_names = ("Rank_ISR", "Rank")
    support = "a ranking that has each of the column's items once, or ? in its place"
    ordered = False

    def __post_init__(self) -> None:
        distinct = len(set(map(level_key, self.items))) == len(self.items)
        separated = self.separator.strip() in set(SEPARATORS)
        if not (distinct and separated and 2 <= len(self.items) <= MAX_ITEMS):
            raise InputError(
                f"Column {quoted(self.name)} has no usable list of items to rank.",
                kind="damaged_model",
                column=self.name,
            )

    @property
    def work(self) -> float:
        return 10 * len(self.items) * 2 ** len(self.items)

    @classmethod
    def suits(cls, table: Table, name: str) -> bool:
        """Whether most cells list the same three or more items, and not all in one order."""
        texts = some_texts(table, name, _GLANCE) if table.kind(name) in ("text", "category") else []
        if not texts:
            return False
        separator, length, items = survey(texts)
        if length < 3 or len(items) < 2:
            return False
        unseen = [f"\0{i}" for i in range(length - len(items))]
        cells = filter(None, map(Parser(items + unseen, separator), texts))
        named = [[bits for bits in cell if bits.bit_count() == 1] for cell in cells]
        sound = [tuple(cell) for cell in named if len(set(cell)) == len(cell)]
        return len(sound) >= MOSTLY * len(texts) and len(set(sound)) > 1

    @classmethod
    def learn(cls, table: Table, name: str, weights: Floats | None, settings: str) -> Self:
        place = f"{table.source}, column {quoted(name)}"
        separator, length, items = survey(some_texts(table, name, _SURVEY) or [""])
        if length > MAX_ITEMS:
            raise InputError(
                f"{place}: its rankings have {length:,} items, and the limit is {MAX_ITEMS}. "
                f"Keep the {MAX_ITEMS} that matter most, or leave the column out with ",
                Option("ignore", name),
                ".",
                kind="limit",
                column=name,
            )
        first = 0 if "0" in items else 1
        if set(items) <= set(numbers := [str(first + i) for i in range(length)]):
            items = numbers
        if length < 2 or len(items) < length:
            raise InputError(
                f"{place}: its cells do not rank two or more items. Write each as in 4,2,1,3, from "
                "first to last, and name every item in at least one cell.",
                kind="not_rankings",
                column=name,
            )
        column = cls(name, tuple(sorted(items, key=_natural)), separator)
        column._refuse_vague(table)
        return column

    def _refuse_vague(self, table: Table) -> None:
        texts, parse = distinct_texts(table, self.name), Parser(self.items, self.separator)
        for code, text in enumerate(texts.levels):
            if (places := parse(text)) and stems(places) is None:
                row = int(np.argmax(texts.codes == code))
                where = table.where(row, self.name)
                raise InputError(
                    f"{where}: {quoted(text)} allows more than {most_stems(len(places)):,} orders "
                    "up to its last known place. Fill in more places, or leave the cell empty.",
                    kind="vague_ranking",
                    **table.place(row, self.name),
                )

    def read(self, table: Table) -> tuple[Rankings, Ints]:
        texts, parse = distinct_texts(table, self.name), Parser(self.items, self.separator)
        cells = tuple((places and stems(places)) or () for places in map(parse, texts.levels))
        # The last entry is for missing cells. A cell that rules nothing out is missing too.
        known = np.array([*(cell[0].known if cell else -1 for cell in cells), 0])[texts.codes]
        rankings = Rankings(texts.codes, texts.levels, stems=cells)
        return rankings.without(known <= 0).compact(), np.flatnonzero(known < 0)

    def blank(self, n_rows: int) -> Rankings:
        return Rankings(np.full(n_rows, MISSING, dtype=np.int32), (), stems=())

    def spell(self, order: Sequence[int]) -> str:
        return self.separator.join([self.items[item] for item in order])

    def written(self, orders: Ints) -> Rankings:
        """Whole rankings, (n, m), as cells."""
        first, codes = distinct_orders(orders)
        distinct, known = orders[first].tolist(), len(self.items) - 1
        cells = tuple((Stem(known, tuple(order)),) for order in distinct)
        return Rankings(codes.astype(np.int32), tuple(map(self.spell, distinct)), stems=cells)

    def features(self, cells: Rankings) -> Floats:
        """Each item's mean place over the rankings that the cell allows."""
        cells, m = cells.compact(), len(self.items)
        known, orders, owners = Stems.of(cells.stems, m)
        places = orders.argsort(axis=1)
        sums = np.zeros((len(cells.levels) + 1, m))
        open_place = (known[:, None] + m - 1) / 2
        np.add.at(sums, owners, np.where(places < known[:, None], places, open_place))
        return (sums / np.append(np.bincount(owners), np.nan)[:, None])[cells.codes]


def distinct_orders(orders: Ints, groups: Ints | int = 0) -> tuple[Ints, Ints]:
    """The first row of each distinct order within each group, and which of those each row has."""
    m = orders.shape[1]
    keys = orders @ m ** np.arange(m - 1, -1, -1) + np.asarray(groups, dtype=np.int64) * m**m
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return first, which


def _natural(item: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), level_key(item))
