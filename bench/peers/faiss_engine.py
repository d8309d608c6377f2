"""Faiss, with its codes and all the vectors in memory."""

from pathlib import Path
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from bench.peers.searcher import HITS, Hits, Search, Searcher


def write_index(path: Path, vectors: NDArray[np.float32], partitions: int) -> None:
    """Among vectors of length 1, L2 ranks as cosine does. A row's position is its key."""
    width = vectors.shape[1]
    index = faiss.index_factory(width, f"IVF{partitions},PQ{width // 2}x4fs,RFlat")
    index.train(vectors)
    index.add(vectors)
    faiss.write_index(index, str(path))


class Faiss(Searcher):
    def open_searched(self, path: str) -> None:
        index = faiss.read_index(path)
        assert isinstance(index, faiss.IndexRefine)
        self.index = index

    def searching(self, **options: Any) -> Search:
        faiss.omp_set_num_threads(options["threads"])
        faiss.extract_index_ivf(self.index).nprobe = options["nprobes"]
        self.index.k_factor = options["refine_factor"]
        return lambda vector: self.index.search(vector[np.newaxis], HITS)

    def unpack(self, found: Any) -> Hits:
        distances, ids = found
        filled = ids >= 0
        return ids[filled].tolist(), (distances[filled] / 2).tolist()
