"""Decorators and helpers for numba kernels, which are cached on disk and release the GIL so that threads scale."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.cpython.unsafe import numbers

from rulewood.grower.kernel_compiler import CalleeDispatcher, EntryPointDispatcher

# A NumPy structured array, and one of its records. Kernels read record fields as attributes.
type RecordArray = Any
type Record = Any

THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_IS_JIT_DISABLED: bool = numba.config.DISABLE_JIT  # type: ignore[attr-defined]


def _count_trailing_zeros_in_python(bits: int) -> int:
    lowest_set_bit = int(bits & -bits)
    return lowest_set_bit.bit_length() - 1


count_trailing_zeros: Any = _count_trailing_zeros_in_python if _IS_JIT_DISABLED else numbers.trailing_zeros


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function without reference counting or inlining. It must not allocate or return an array."""
    return _create_dispatcher(EntryPointDispatcher, function, _nrt=False)


def jit_inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile like `jit_kernel`, but always inline. Only kernels can call the result."""
    return _create_dispatcher(CalleeDispatcher, function, _nrt=False, forceinline=True)


def jit_allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function with reference counting, so that it can allocate and return arrays."""
    return _create_dispatcher(EntryPointDispatcher, function, _nrt=True)


def _create_dispatcher[Function: Callable[..., Any]](
    dispatcher_class: Callable[..., Any], function: Function, **options: bool
) -> Function:
    return function if _IS_JIT_DISABLED else cast(Function, dispatcher_class(function, **options))


def allocate_records(count: int, dtype: np.dtype[np.void]) -> RecordArray:
    """Return an uninitialized structured array of shape (count,), whose fields kernels can read as attributes."""
    records = np.empty(count, dtype)
    # Only interpreted kernels need a `recarray` for attribute access, and creating one is slow.
    return records.view(np.recarray) if _IS_JIT_DISABLED else records


@jit_allocating_kernel
def ensure_capacity(array: RecordArray, min_length: int) -> RecordArray:
    """Return the one-dimensional `array` if it has `min_length` elements, or else a copy with twice that capacity."""
    if min_length <= len(array):
        return array
    enlarged = np.empty(2 * min_length, array.dtype)
    for i in range(len(array)):
        enlarged[i] = array[i]
    return enlarged
