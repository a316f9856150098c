"""The disk cache of compiled kernels.

It replaces numba's cache, which fails without a writable directory, cannot load from a read-only one, and does not
notice a change in a called kernel. An entry is a pickle of machine code, so it is loaded only if no untrusted user can
have written it.
"""

import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core import caching, compiler, config, serialize
from numba.core.runtime.nrt import rtsys
from numba.misc.appdirs import user_cache_dir

_PACKAGE_DIRECTORY = Path(__file__).parent
_DIRECTORY_NAME = "rulewood-kernels"
_IS_WINDOWS = sys.platform == "win32"


def _compute_source_digest() -> str:
    """Return a digest of the numba version, the kernels, and `core`, whose constants and functions they embed."""
    digest = sha256(numba.__version__.encode())
    for path in sorted([*_PACKAGE_DIRECTORY.glob("*.py"), *_PACKAGE_DIRECTORY.with_name("core").glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


# Computed on import, so that it describes the running code even if the package is upgraded later.
_ENTRY_HEADER = f"{_compute_source_digest()}\n".encode()


class KernelCache(caching.NullCache):
    """Stores each compiled signature of `function` in one file, which starts with the digest of the kernel sources."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: tuple[Any, ...], target_context: Any) -> Any:
        """Return the compile result from the first cache directory that has a current entry, or else None."""
        # numba's cache calls `target_context.refresh` here, which slowly imports modules that only compilation needs.
        rtsys.initialize(target_context)
        file_name = self._build_file_name(signature, target_context)
        for directory in list_cache_directories():
            if payload := _read_entry(directory / file_name):
                return compiler.CompileResult._rebuild(target_context, *payload)
        return None

    def save_overload(self, signature: tuple[Any, ...], result: Any) -> None:
        """Write the compile `result` to the writable cache directory, if there is one and it has space."""
        if directory := find_writable_directory():
            with suppress(OSError):
                _write_entry(directory / self._build_file_name(signature, result.target_context), result._reduce())

    def _build_file_name(self, signature: tuple[Any, ...], target_context: Any) -> str:
        processor = target_context.codegen().magic_tuple()
        key = (self._function.__code__.co_filename, signature, processor, sys.implementation.cache_tag)
        return f"{self._function.__name__}-{sha256(repr(key).encode()).hexdigest()[:16]}.nbc"


def list_cache_directories() -> Iterator[Path]:
    """Yield the cache directories in order of preference. They may not exist."""
    if configured_directory := config.CACHE_DIR:  # type: ignore[attr-defined]
        yield Path(configured_directory, _DIRECTORY_NAME)
    else:
        yield _PACKAGE_DIRECTORY / "__pycache__" / _DIRECTORY_NAME
        user_directory = Path(user_cache_dir(_DIRECTORY_NAME, appauthor=False))
        if user_directory.is_absolute():  # It starts with "~" for a user who has no home directory.
            yield user_directory
    with suppress(FileNotFoundError):  # No temporary directory is writable.
        yield Path(tempfile.gettempdir(), _DIRECTORY_NAME if _IS_WINDOWS else f"{_DIRECTORY_NAME}-{os.geteuid()}")


def find_writable_directory() -> Path | None:
    """Return the first cache directory that is trusted and writable, creating it if necessary, or else None."""
    for directory in list_cache_directories():
        with suppress(OSError):
            directory.mkdir(0o755, parents=True, exist_ok=True)
            if _is_trusted(directory.lstat()):
                tempfile.TemporaryFile(dir=directory).close()
                return directory
    return None


@contextmanager
def lock_cache() -> Iterator[None]:
    """Hold the cache's lock, so that a second process waits for a kernel instead of compiling it too.

    Entries are replaced atomically, so it is safe to continue if the lock file cannot be created.
    """
    with ExitStack() as stack:
        if directory := find_writable_directory():
            with suppress(OSError):
                stack.enter_context(FileLock(directory / "compile.lock", mode=0o600))
        yield


def _read_entry(path: Path) -> Any:
    """Return the payload in `path`, or None if the file is absent, untrusted, outdated or truncated."""
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        if _is_trusted(path.parent.lstat()):
            with path.open("rb") as file:
                if _is_trusted(os.fstat(file.fileno())) and file.readline() == _ENTRY_HEADER:
                    return pickle.load(file)
    return None


def _write_entry(path: Path, payload: Any) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
        file.write(_ENTRY_HEADER + serialize.dumps(payload))
        file.close()
        temporary_path = Path(file.name)
        temporary_path.chmod(0o644)
        temporary_path.replace(path)


def _is_trusted(status: os.stat_result) -> bool:
    """Return whether only this user, root, or the owner of the installed code can write the file with `status`."""
    if _IS_WINDOWS:  # The mode does not reflect access control lists, and the temporary directory is per user.
        return True
    has_trusted_owner = status.st_uid in {os.geteuid(), 0, _PACKAGE_DIRECTORY.stat().st_uid}
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return has_trusted_owner and not is_shared and not stat.S_ISLNK(status.st_mode)
