"""numba dispatchers that optimize each kernel and generate its machine code only once.

By default, numba does both for every function, and again for each caller that links it, so a kernel at call depth five
is compiled five times. Here a *callee* is only lowered to LLVM IR. The *entry point*, which Python calls, links the IR
of all its callees, and is optimized, compiled and cached as one module.
"""

# mypy: allow-untyped-calls

import logging
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from numba.core import codegen, compiler, registry, types

from rulewood.core.memory import pause_garbage_collection
from rulewood.grower.kernel_cache import KernelCache, find_writable_directory, lock_cache

# Array expressions are the only construct that needs numba's rewrite passes, and kernels do not use them.
_COMMON_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
_DEFAULT_FLAG_VALUES = compiler.Flags().values()
# The mangled name of the wrapper that unboxes Python arguments, which is too long and too cold to optimize.
_WRAPPER_PREFIX = "_ZN7cpython"


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Skip the passes that numba runs on each function before linking."""
        module.data_layout = self._codegen._data_layout


class _EntryPointLibrary(_KernelLibrary):
    """Links each direct or indirect callee once, and runs one optimization pipeline where numba runs three."""

    def finalize(self) -> None:
        pending_libraries = self._linking_libraries
        self._linking_libraries = []
        linked_callees = set()
        while pending_libraries:
            library = pending_libraries.pop()
            if not isinstance(library, _CalleeLibrary):
                self._linking_libraries.append(library)
            elif library not in linked_callees:
                linked_callees.add(library)
                self._final_module.link_in(library._final_module, preserve=True)
                pending_libraries += library._linking_libraries
        for library in linked_callees:
            function = self._final_module.get_function(library.function_name)
            function.linkage = "internal"  # LLVM can then remove its unused arguments, and its body once it is inlined.
            if not library.is_inline:
                function.add_function_attribute("noinline")
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.name.startswith(_WRAPPER_PREFIX):
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _CalleeLibrary(_KernelLibrary):
    """Holds the unoptimized IR of one kernel for entry points to link, and adds nothing to the execution engine."""

    function_name: str
    is_inline: bool

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        # numba calls `codegen.set_env` to initialize a global variable in machine code, which a callee does not have.
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _Flags(compiler.Flags):
    """Compiler flags that are quick to hash and compare, which numba does whenever it looks up an overload."""

    __slots__ = ()

    def values(self) -> Any:
        return _DEFAULT_FLAG_VALUES | self._values


class _EntryPointCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _log_compilation()
        self.state.flags = _Flags(self.state.flags)
        self.state.library = _EntryPointLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _CalleeCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags = _Flags(self.state.flags)
        library = self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        library.function_name = result.fndesc.llvm_func_name
        library.is_inline = self.state.flags.forceinline
        return result


class CalleeDispatcher(registry.CPUDispatcher):
    """A kernel that only other kernels can call. `options` are numba's target options."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        target_options = {**_COMMON_OPTIONS, **options, "no_cpython_wrapper": True}
        super().__init__(function, targetoptions=target_options, pipeline_class=_CalleeCompiler)

    def compile(self, signature: Any) -> Any:
        """Lower the kernel for `signature`, without the literal types that would repeat this for each constant."""
        return super().compile(tuple(map(types.unliteral, signature)))

    def __call__(self, *arguments: object) -> None:
        """Raise a TypeError, where numba would call a null pointer."""
        raise TypeError(f"{self.py_func.__name__} has no machine code, so only a kernel can call it.")


class EntryPointDispatcher(registry.CPUDispatcher):
    """A kernel that Python can call, and that releases the GIL. `options` are numba's target options."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        target_options = {**_COMMON_OPTIONS, **options, "nogil": True}
        super().__init__(function, targetoptions=target_options, pipeline_class=_EntryPointCompiler)
        self._options = options
        self._cache = KernelCache(function)

    def compile(self, signature: Any) -> Any:
        """Load the kernel for `signature` from the cache, or else compile and save it."""
        with lock_cache(), pause_garbage_collection():
            return super().compile(signature)

    def __reduce__(self) -> Any:
        """Pickle the kernel by name, as a plain function is."""
        return self.py_func.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """The type that a calling kernel sees, which makes it link the callee form of this kernel."""
        return types.Dispatcher(self._callee)

    @cached_property
    def _callee(self) -> CalleeDispatcher:
        return CalleeDispatcher(self.py_func, **self._options)


@cache  # The message is logged once per process.
def _log_compilation() -> None:
    if find_writable_directory():
        consequence = "The result is kept for later runs."
    else:
        consequence = "To keep the result for later runs, set NUMBA_CACHE_DIR to a writable directory."
    logging.getLogger("rulewood").warning("Compiling for this machine. %s", consequence)
