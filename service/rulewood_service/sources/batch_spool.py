"""Keep record batches for a later pass in bounded memory."""

import tempfile
import weakref
from collections.abc import Iterator

lazy import pyarrow as pa

_MAX_MEMORY_BYTES = 16 * 2**20


class BatchSpool:
    """A sequence of batches that moves to a temporary file once it is large. Their schemas may differ."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        self._offsets = [0]
        weakref.finalize(self, self._file.close)

    def append_batch(self, batch: pa.RecordBatch) -> None:
        """Add a batch after the others."""
        self._file.seek(self._offsets[-1])
        with pa.ipc.new_stream(self._file, batch.schema) as writer:
            writer.write_batch(batch)
        self._offsets.append(self._file.tell())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for offset in self._offsets[:-1]:
            self._file.seek(offset)
            yield pa.ipc.open_stream(self._file).read_next_batch()
