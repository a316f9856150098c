"""Appending to the decision log."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain

from rulewood_service.store.database import Store
from rulewood_service.store.decisions.log import LogEntry
from rulewood_service.store.decisions.writer import create_log_writer
from tests.support import run_sql

BATCH_SIZES = (1, 7, 600, 1, 251)


def append_batches(store, writer_index):
    """Append entries with unique record keys, and return a (log id, record key) pair for each."""
    pairs = []
    with closing(create_log_writer(store)) as writer:
        for batch_size in BATCH_SIZES:
            record_keys = [f"{writer_index} {batch_size} {len(pairs) + offset}" for offset in range(batch_size)]
            log_ids = writer.append_entries(
                [LogEntry("m", 1, record_key, "{}", "r", "d", 0.5) for record_key in record_keys]
            )
            pairs += zip(log_ids, record_keys, strict=True)
    return pairs


def test_concurrent_writers_get_the_ids_of_their_entries(store_url):
    with Store(create=True) as store, ThreadPoolExecutor(3) as pool:
        pairs_by_writer = list(pool.map(partial(append_batches, store), range(3)))
    expected = sorted(chain.from_iterable(pairs_by_writer))
    assert run_sql(store_url, "SELECT id, record_key FROM rulewood_decisions ORDER BY id") == expected
