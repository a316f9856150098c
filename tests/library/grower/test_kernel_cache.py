"""The cache of compiled kernels: where it is stored, and which entries it refuses to load."""

import os
import pickle
import stat
import tempfile
from pathlib import Path

import pytest
from numba.core import config

from rulewood.grower import kernel_cache
from rulewood.grower.jit import jit_inline_kernel, jit_kernel
from rulewood.grower.node_expansion import run_steps

OTHER_USER_ID = 54321


@jit_inline_kernel
def double_value(value):
    return 2 * value


def compute_odd_number(index):
    return double_value(index) + 1


def run_new_kernel():
    """Call a new dispatcher, as a new process would, and return "loaded" or "compiled"."""
    kernel = jit_kernel(compute_odd_number)
    assert kernel(20) == 41
    return "loaded" if kernel.stats.cache_hits else "compiled"


def get_entry_path(directory):
    (path,) = directory.glob("*.nbc")
    return path


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Move the configured and the temporary cache directories into `tmp_path`, and return the configured one."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "configured"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    config.reload_config()
    yield tmp_path / "configured" / "rulewood-kernels"
    monkeypatch.undo()
    config.reload_config()


@pytest.fixture
def temporary_directory(tmp_path):
    """Make the configured directory impossible to create, even for root, and return the temporary one."""
    (tmp_path / "configured").touch()
    return tmp_path / f"rulewood-kernels-{os.geteuid()}"


def test_second_run_loads_the_kernel(cache_directory):
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "loaded"]
    assert stat.S_IMODE(get_entry_path(cache_directory).stat().st_mode) == 0o644


def test_temporary_directory_replaces_an_unwritable_one(temporary_directory):
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "loaded"]
    assert get_entry_path(temporary_directory).is_file()


def test_kernel_runs_without_any_usable_directory(temporary_directory):
    temporary_directory.touch()
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "compiled"]


def test_read_only_cache_is_loaded(monkeypatch):
    def refuse_file_creation(**options):
        raise PermissionError

    run_new_kernel()
    # A mode would not stop root from writing.
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse_file_creation)
    assert kernel_cache.find_writable_directory() is None
    assert run_new_kernel() == "loaded"


def test_kernel_runs_if_the_lock_file_cannot_be_opened(cache_directory):
    (cache_directory / "compile.lock").mkdir(0o755, parents=True)
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "loaded"]


@pytest.mark.parametrize("mode", [0o775, 0o757])
def test_shared_directory_is_neither_read_nor_written(temporary_directory, mode):
    run_new_kernel()
    temporary_directory.chmod(mode)
    assert run_new_kernel() == "compiled"
    assert kernel_cache.find_writable_directory() is None


def test_shared_entry_is_replaced(cache_directory):
    run_new_kernel()
    get_entry_path(cache_directory).chmod(0o666)
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "loaded"]


def test_symbolic_link_to_a_directory_is_refused(temporary_directory):
    run_new_kernel()
    temporary_directory.symlink_to(temporary_directory.rename(Path("moved").resolve()))
    assert run_new_kernel() == "compiled"


@pytest.mark.parametrize(("owner_id", "is_trusted"), [(os.geteuid(), True), (0, True), (OTHER_USER_ID, False)])
def test_owner_must_be_trusted(owner_id, is_trusted):
    status = os.stat_result((stat.S_IFDIR | 0o755, 0, 0, 1, owner_id, 0, 0, 0, 0, 0))
    assert kernel_cache._is_trusted(status) == is_trusted


def test_changed_sources_invalidate_an_entry(monkeypatch):
    run_new_kernel()
    monkeypatch.setattr(kernel_cache, "_ENTRY_HEADER", b"another digest\n")
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "loaded"]


def test_truncated_entry_is_replaced(cache_directory):
    run_new_kernel()
    os.truncate(get_entry_path(cache_directory), 500)
    assert [run_new_kernel(), run_new_kernel()] == ["compiled", "loaded"]


def test_python_cannot_call_an_inline_kernel():
    with pytest.raises(TypeError, match="only a kernel can call it"):
        double_value(1)


def test_kernel_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(run_steps)) is run_steps
