"""Choose the key of a source that declares none."""

from contextlib import closing

import numpy as np

from rulewood.data import MIN_IDENTIFIED_ROWS, hash_keys, list_key_candidates
from rulewood_service.sources.base import RowSource
from rulewood_service.spec import Spec


def infer_key(relation: RowSource, spec: Spec) -> str | None:
    """Return the only column that is named like an identifier and has a distinct value in every row, if there is one.

    A column that the spec gives another use is not considered. Nor is a view or a query, which would have to run again.
    """
    options = spec.options
    used_names = {spec.target, options.time, options.weight, options.validation_column, *options.category_orders}
    used_names.update(options.ignore, options.nominal, options.numeric, options.group)
    candidates = [name for name in list_key_candidates(relation.column_types) if name not in used_names]
    if not candidates or (relation.count_rows() or 0) < MIN_IDENTIFIED_ROWS:
        return None
    unique_names = [name for name in candidates if name not in relation.notations and _is_unique(relation, name)]
    return unique_names[0] if len(unique_names) == 1 else None


def _is_unique(relation: RowSource, name: str) -> bool:
    """Return whether the column has no null and no repeated value. Reading stops at a batch that has one."""
    batch_hashes = []
    with closing(relation.read_batches({}, [name])) as batches:
        for batch in batches:
            batch_hashes.append(hash_keys(batch.columns))
            if batch.column(0).null_count or _has_duplicates(batch_hashes[-1]):
                return False
    return not _has_duplicates(np.concatenate(batch_hashes))


def _has_duplicates(hashes: np.ndarray) -> bool:
    return not np.diff(np.sort(hashes)).all()
