"""Train on a generated frame with 20 fields, and print the seconds taken: python -m tests.benchmarks.scale ROW_COUNT"""

import sys
from time import perf_counter

import numpy as np
import pandas as pd

import rulewood

_BLOCK_ROW_COUNT = 100_000
_FIELD_COUNT = 20
_INFORMATIVE_COUNT = 10
_CLUSTER_COUNT = 6
_CLASSES = ["a", "b", "c"]
_LABEL_NOISE = 0.05


def generate_frame(row_count):
    """Return a table like `numeric`. `row_count` must be a multiple of `_BLOCK_ROW_COUNT`.

    The rows are generated in blocks, so that generation does not determine the peak memory of the process.
    """
    rng = np.random.default_rng(1)
    centroids = rng.choice([-1, 1], (_CLUSTER_COUNT, _INFORMATIVE_COUNT))
    mixing_matrices = rng.uniform(-1, 1, (_CLUSTER_COUNT, _INFORMATIVE_COUNT, _INFORMATIVE_COUNT))
    values = np.empty((_FIELD_COUNT, row_count))
    class_codes = np.empty(row_count, np.int8)
    for start in range(0, row_count, _BLOCK_ROW_COUNT):
        block = rng.normal(size=(_BLOCK_ROW_COUNT, _FIELD_COUNT))
        row_clusters = rng.integers(_CLUSTER_COUNT, size=_BLOCK_ROW_COUNT)
        informative_view = block[:, :_INFORMATIVE_COUNT]
        for cluster in range(_CLUSTER_COUNT):
            row_mask = row_clusters == cluster
            informative_view[row_mask] = informative_view[row_mask] @ mixing_matrices[cluster] + centroids[cluster]
        noise_mask = rng.random(_BLOCK_ROW_COUNT) < _LABEL_NOISE
        random_codes = rng.integers(len(_CLASSES), size=_BLOCK_ROW_COUNT)
        block_rows = slice(start, start + _BLOCK_ROW_COUNT)
        values[:, block_rows] = block.T.round(4)
        class_codes[block_rows] = np.where(noise_mask, random_codes, row_clusters % len(_CLASSES))
    frame = pd.DataFrame(values.T, copy=False).add_prefix("x")
    frame["class"] = pd.Categorical.from_codes(class_codes, _CLASSES)
    return frame


def main():
    frame = generate_frame(int(sys.argv[1]))
    rulewood.train(frame.head(20_000), "class", algorithm="c45")  # Load the kernels before timing.
    start_time = perf_counter()
    ruleset = rulewood.train(frame, "class", algorithm="c45")
    _ = ruleset.rules  # The rules are built on first access, which is part of the measured time.
    print(perf_counter() - start_time)


if __name__ == "__main__":
    main()
