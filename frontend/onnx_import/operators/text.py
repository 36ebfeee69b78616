"""Counting n-grams of integer tokens."""

import numpy as np

from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import equal, full, iota, take, unsqueeze
from relay.frontend.onnx_import.values import ShapedExpr, constant, expect, op
from relay.ir.attrs import Floats, Ints
from relay.ir.errors import require

_MOST_SKIPS = 256


@converts("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: ShapedExpr,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints = (),
    weights: Floats = (),
) -> ShapedExpr:
    expect(mode in ("TF", "IDF", "TFIDF"), f"mode cannot be {mode!r}")
    require(max_skip_count <= _MOST_SKIPS, f"max_skip_count is past the limit of {_MOST_SKIPS}")
    expect(x.rank and ngram_indexes, "it needs a row of tokens, and ngram_indexes")
    tokens, first = x.cast("int64"), 0
    result = full([max(ngram_indexes) + 1, *x.shape[:-1]], 0, "float32")
    for length, (start, stop) in enumerate(zip(ngram_counts, (*ngram_counts[1:], len(pool_int64s))), 1):
        expect(len(pool_int64s[start:stop]) % length == 0, f"ngram_counts does not leave whole {length}-grams")
        grams = np.reshape(pool_int64s[start:stop], (-1, length))
        own, first = slice(first, first + len(grams)), first + len(grams)
        if not (len(grams) and min_gram_length <= length <= max_gram_length):
            continue
        counts = 0
        for step in range(1, max_skip_count + 2 if length > 1 else 2):
            places = unsqueeze(iota(x.shape[-1] - (length - 1) * step), 1, 2) + iota(length) * step
            is_found = op("all", equal(take(tokens, places, -1), constant(grams, "int64")), axis=[-1])
            counts += op("sum", is_found.cast("float32"), axis=[-2])
        scores = op("minimum", counts, 1) if mode == "IDF" else counts
        if weights and mode != "TF":
            scores *= constant(weights[own], "float32")
        result = op("scatter_nd", result, constant([ngram_indexes[own]], "int64"), op("transpose", scores), mode="add")
    return op("transpose", result)
