"""Vectors for texts: a weighted mean of a small model's word embeddings.

Random vectors have no neighbours, and running the whole model would take hours.
The models are all-MiniLM-L6-v2 and all-mpnet-base-v2, by Sentence Transformers
(Apache 2.0).
"""

from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from bench.inputs.keyed import Numbers

Vectors = NDArray[np.float32]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 384
WIDER_MODEL = "sentence-transformers/all-mpnet-base-v2"
HALF_WEIGHT_SHARE = 0.001
"""A token that makes up this share of all text counts half as much as a rare one."""


def tokenize(texts: Sequence[str], model: str) -> list[Numbers]:
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    encodings = (
        tokenizer.encode(text, add_special_tokens=False, padding=None, truncation=None)
        for text in texts
    )
    return [np.array(encoding.ids, np.int64) for encoding in encodings]


def word_embeddings(model: str) -> Vectors:
    tensors = load_file(hf_hub_download(model, "model.safetensors"))
    return tensors["embeddings.word_embeddings.weight"]


def embed(texts: Sequence[str], model: str = MODEL) -> Vectors:
    """A vector of length 1 for each text."""
    tokens = tokenize(texts, model)
    words = word_embeddings(model)
    counts = np.bincount(np.concatenate(tokens), minlength=len(words))
    # Unweighted, words such as "the" would make all the vectors alike.
    weights = HALF_WEIGHT_SHARE / (HALF_WEIGHT_SHARE + counts / counts.sum())
    weighted = (words * weights[:, np.newaxis]).astype(np.float32)
    vectors = np.empty((len(texts), words.shape[1]), np.float32)
    for row, ids in enumerate(tokens):
        mean = weighted[ids].mean(axis=0)
        vectors[row] = mean / np.linalg.norm(mean)
    return vectors
