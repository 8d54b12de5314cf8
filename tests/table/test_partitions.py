import dask.dataframe as dd
import numpy as np
import pandas as pd

from mixtura.table.partitions import Partitions


def test_an_array_has_a_chunk_for_each_partition_even_an_empty_one():
    frame = dd.from_pandas(pd.DataFrame({"x": np.arange(12.0)}), 6)
    parts = Partitions.of(frame[frame["x"].isin([2, 3, 8])])
    array = parts.array(lambda table: table.numbers("x").values[:, None] * [1, 2])
    blocks = [block.compute().tolist() for block in array.blocks]
    assert blocks == [[], [[2, 4], [3, 6]], [], [], [[8, 16]], []]
