"""Control of the garbage collector and the C allocator, which cost time and memory on large tables."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector while many acyclic objects are created.

    Scanning those objects for cycles would take as long as creating them.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def trim_heap() -> None:
    """Return freed heap memory to the operating system.

    glibc keeps freed arrays in the arena of the thread that allocated them, so the peaks of successive stages would
    otherwise add up.
    """
    with suppress(AttributeError, OSError, TypeError):  # Only glibc has malloc_trim.
        ctypes.CDLL(None).malloc_trim(0)
