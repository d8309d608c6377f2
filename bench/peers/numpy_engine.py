"""NumPy, searching a dataset's vectors once they are all in memory."""

import lance
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def read_vectors(dataset: str) -> NDArray[np.float32]:
    """The column `vector`, as a matrix with a row for each of the dataset's."""
    column = lance.dataset(dataset).to_table(["vector"])["vector"].combine_chunks()
    return np.array(column.flatten(), np.float32).reshape(len(column), -1)


class NumPy:
    def __init__(self, tables: dict[str, str]) -> None:
        (dataset,) = tables.values()
        self.vectors = read_vectors(dataset)

    def nearest(self, vector: list[float], count: int) -> pa.Table:
        """Among vectors of length 1, the nearest have the largest products."""
        products = self.vectors @ np.array(vector, np.float32)
        best = np.argpartition(products, -count)[-count:]
        return pa.table({"id": best[np.argsort(-products[best])]})
