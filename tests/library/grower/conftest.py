import pytest


@pytest.fixture
def small_tasks(monkeypatch):
    """Lower the task size thresholds, so that a small table is parallelised like a large one."""
    monkeypatch.setattr("rulewood.grower.builder._MIN_SUBTREE_SIZE", 150)
    monkeypatch.setattr("rulewood.grower.builder._MAX_SUBTREE_SIZE", 150)
    monkeypatch.setattr("rulewood.grower.parallel_pruning._MIN_PARALLEL_INSTANCES", 20)
    monkeypatch.setattr("rulewood.grower.parallel_pruning._MIN_TASK_INSTANCES", 20)
