import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from mixtura import read_table
from mixtura.table.partitions import Partitions


def test_an_array_has_a_chunk_for_each_partition_even_an_empty_one():
    frame = dd.from_pandas(pd.DataFrame({"x": np.arange(12.0)}), 6)
    parts = Partitions.of(frame[frame["x"].isin([2, 3, 8])])
    array = parts.array(lambda table: table.numbers("x").values[:, None] * [1, 2])
    blocks = [block.compute().tolist() for block in array.blocks]
    assert blocks == [[], [[2, 4], [3, 6]], [], [], [[8, 16]], []]


@pytest.mark.parametrize("kind", ["parquet", "csv", "excel"])
@pytest.mark.parametrize("decimal", [None, ","])
def test_files_in_parts_obey_the_reading_options(tmp_path, contents, kind, decimal):
    frame = pl.DataFrame(
        {
            "coded": [1, -5, 2, 3],
            "level": ["NA", "x", "y", "x"],
            "day": ["03/04/2024", "05/06/2024", "01/02/2024", "02/01/2024"],
            "price": ["1,234", "2,345", "3,456", "4,567"] if decimal else [1.5, 2.5, 3.5, 4.5],
        }
    )
    getattr(frame, f"write_{kind}")(path := tmp_path / "part.data")
    options = {"missing": "-5", "dates": "mdy", "decimal": decimal}
    whole = contents(read_table(path, **options))
    assert whole["coded"][1] is None and whole["level"][0] == "NA" and whole["price"][0] < 2
    assert contents(Partitions.read(str(path), **options).preview) == whole
