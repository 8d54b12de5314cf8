import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from mixtura import Mixture
from mixtura.table import as_table, partitions, read_table
from mixtura.table.partitions import Partitions

ORDER = ("tin", "bronze", "unused", "silver", "gold")
USED = tuple(level for level in ORDER if level != "unused")
CELLS = ["gold", "silver", None, "gold", "tin", "bronze", "silver", "tin"]


def dictionary(cells, levels, ordered=True):
    codes = [None if cell is None else levels.index(cell) for cell in cells]
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), levels, ordered=ordered)


def from_pandas():
    return pd.DataFrame({"medal": pd.Categorical(CELLS, ORDER, ordered=True)})


def in_chunks():
    chunks = dictionary(CELLS[:4], ORDER[3:]), dictionary(CELLS[4:], ORDER[:4])
    return pa.table({"medal": pa.chunked_array(chunks)})


def check(table):
    cells = table.categories("medal")
    assert table.ordered("medal") and cells.levels == USED
    assert [None if code < 0 else USED[code] for code in cells.codes] == CELLS


def test_frames():
    table = pa.table(from_pandas())
    for data in (table, table.to_batches()[0], in_chunks()):
        check(as_table(data))
    check(as_table(table.to_pandas(types_mapper=pd.ArrowDtype)))
    check(Partitions.of(dd.from_pandas(from_pandas(), npartitions=3)).preview)
    assert not as_table(pa.table({"medal": dictionary(CELLS, ORDER, False)})).ordered("medal")
    falling = as_table(pa.table({"rank": dictionary([1, 3, 2], [3, 2, 1])}))
    assert falling.categories("rank").levels == ("3", "2", "1")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: from_pandas().to_parquet(path, row_group_size=5),
        lambda path: parquet.write_table(in_chunks(), path, row_group_size=4),
        lambda path: pl.DataFrame({"medal": CELLS}, {"medal": pl.Enum(ORDER)}).write_parquet(path),
    ],
)
def test_files(tmp_path, monkeypatch, write):
    write(path := tmp_path / "medals.parquet")
    check(read_table(path))
    monkeypatch.setattr(partitions, "_PART_CELLS", 3)
    check(Partitions.read(str(path)).preview)


def test_parts_that_disagree_have_no_order(tmp_path):
    for name, order in (("a", ORDER), ("b", ORDER[::-1])):
        parquet.write_table(pa.table({"medal": dictionary(CELLS, order)}), tmp_path / name)
    table = Partitions.read(str(tmp_path)).preview
    assert not table.ordered("medal") and table.original()["medal"].to_list() == CELLS * 2


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("levels", [ORDER, (5, 4, 3, 2, 1)])
def test_a_filled_table_keeps_its_types(ordered, levels):
    cells = [cell and levels[ORDER.index(cell)] for cell in CELLS * 5]
    table = pa.table({"medal": dictionary(cells, levels, ordered), "x": np.sin(np.arange(40))})
    filled = Mixture(1, families={"medal": "categorical"}).fit(table).impute(table)
    assert filled.schema == table.schema and not filled["medal"].null_count
    assert filled["medal"].chunk(0).dictionary.to_pylist() == list(levels)
    assert filled["medal"].to_pylist()[3:8] == cells[3:8]


@pytest.mark.parametrize("last", ["Weiß nicht", "No response", "Cannot say", "Refused", "Unsure"])
def test_a_non_answer_at_the_end_of_a_declared_order_is_off_the_scale(last):
    levels = [*ORDER, last]
    table = as_table(pl.DataFrame({"medal": levels}, {"medal": pl.Enum(levels)}))
    assert table.ordered("medal") and table.off_scale("medal") == (last,)
