"""Training and scoring through a real Dask scheduler. Its workers are threads here; the benchmark uses processes."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from rulewood.training.distributed.holdout import split_distributed_table
from rulewood_service import cluster as cluster_module
from rulewood_service.cluster import Cluster, ClusterError, _PickledFunction, connect_to_cluster
from rulewood_service.store.database import Store
from rulewood_service.store.versions.training_sets import load_training_set
from rulewood_service.workflows.training import distributed
from tests.clusters import create_local_cluster
from tests.conftest import create_temporary_database
from tests.support import generate_order_columns, load_stored_rules, run_sql, write_table

ROW_COUNT = 3000
SHOP_URL = "sqlite:///shop.db"


@pytest.fixture
def dask_cluster():
    with create_local_cluster(2, processes=False) as cluster:
        yield cluster


@pytest.fixture
def cluster_arguments(dask_cluster):
    return ["--cluster", dask_cluster.scheduler_address]


def write_orders(url, make_key=lambda row_index: row_index * 3):
    """Write the table `orders`, with missing values, and return the command-line arguments that select it."""
    columns = {name: values.tolist() for name, values in generate_order_columns(ROW_COUNT, label_noise=0.1).items()}
    for seed, name in enumerate(("amount", "channel", "y")):
        missing_mask = np.random.default_rng(seed).random(ROW_COUNT) < 0.08
        columns[name] = np.where(missing_mask, None, columns[name]).tolist()
    keys = [make_key(row_index) for row_index in range(ROW_COUNT)]
    write_table(url, "orders", {"id": keys} | columns, "id")
    return ["--source", url, "--table", "orders"]


def train_and_load(cli, model_name, *arguments):
    """Train a model, and return its stored rules, its report and its training set."""
    report = cli("train", model_name, *arguments, "--target", "y", "--json")["report"]
    with Store() as store, store.begin_transaction() as connection:
        training_set = load_training_set(connection, model_name, 1)
    # A cluster builds the data profile from a sample.
    return load_stored_rules(model_name), report, training_set.model_dump(exclude={"data_profile"})


def assert_distributed_training_matches_local(cli, source_arguments, cluster_arguments):
    distributed_result = train_and_load(cli, "distributed", *source_arguments, *cluster_arguments)
    local_result = train_and_load(cli, "local", *source_arguments)
    assert distributed_result == local_result


def close_workers(dask_cluster):
    for worker in list(dask_cluster.workers.values()):
        dask_cluster.sync(worker.close)


def replace_workers_after_holdout_split(dask_cluster, monkeypatch, after_split=lambda: None):
    """Make training lose its partitions: after the holdout split, call `after_split` and replace every worker."""

    def split_and_replace_workers(*args):
        split = split_distributed_table(*args)
        after_split()
        close_workers(dask_cluster)
        dask_cluster.scale(4)
        return split

    monkeypatch.setattr(distributed, "split_distributed_table", split_and_replace_workers)


@pytest.mark.parametrize(
    ("dialect", "make_key"),
    [("sqlite", lambda row_index: f"k'{row_index}"), ("postgresql", lambda row_index: row_index * 3)],
)
def test_distributed_rules_and_scores_equal_local_ones(
    dialect, make_key, cluster_arguments, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(Cluster, "compute_partition_size", lambda *args, **kwargs: 900)
    with create_temporary_database(dialect, tmp_path / "shop.db") as url:
        source_arguments = write_orders(url, make_key)
        assert_distributed_training_matches_local(cli, source_arguments, cluster_arguments)

        run_sql(url, "CREATE VIEW sparse AS SELECT id, amount, other, channel, NULLIF(hour, 3) AS hour FROM orders")
        score_command = ["score", "distributed", "--source", url, "--table", "sparse"]
        cli(*score_command, "--output", "local.csv")
        cli(*score_command, "--output", "distributed.csv", *cluster_arguments)
    local_lines = Path("local.csv").read_text().splitlines()
    distributed_lines = Path("distributed.csv").read_text().splitlines()
    assert len(local_lines) == ROW_COUNT + 1
    assert sorted(distributed_lines) == sorted(local_lines)


def test_partitioning_on_an_enum_key_covers_every_row(cluster_arguments, cli, tmp_path):
    # MariaDB sorts an ENUM by declaration order, not alphabetically.
    with create_temporary_database("mariadb", tmp_path) as url:
        run_sql(
            url,
            "CREATE TABLE e (k ENUM('z', 'm', 'a'), id INT, n INT, y TEXT, PRIMARY KEY (k, id))",
            "INSERT INTO e SELECT 1 + MOD(seq, 3), seq, MOD(seq, 7), IF(MOD(seq, 7) > 3, 'a', 'b') FROM seq_1_to_3000",
        )
        assert_distributed_training_matches_local(cli, ["--source", url, "--table", "e"], cluster_arguments)


def test_distributed_scoring_reports_the_same_invalid_rows(cluster_arguments, cli):
    source_arguments = write_orders(SHOP_URL)
    cli("train", "m", *source_arguments, "--target", "y")
    run_sql(SHOP_URL, "UPDATE orders SET hour = 'noon' WHERE id % 60 = 0")
    score_command = ["score", "m", *source_arguments, "--into", "scores", "--replace", "--json"]
    local_summary = cli(*score_command)
    local_scores = run_sql(SHOP_URL, "SELECT * FROM scores")
    assert local_summary["unreadable_rows"] == 150
    assert cli(*score_command, *cluster_arguments) == local_summary
    assert run_sql(SHOP_URL, "SELECT * FROM scores") == local_scores


def test_lost_partitions_are_reloaded(dask_cluster, cluster_arguments, cli, monkeypatch):
    source_arguments = write_orders(SHOP_URL)
    original_workers = set(dask_cluster.workers)
    replace_workers_after_holdout_split(dask_cluster, monkeypatch)
    assert_distributed_training_matches_local(cli, source_arguments, cluster_arguments)
    assert set(dask_cluster.workers) != original_workers


def test_training_fails_if_a_lost_partition_has_changed(dask_cluster, cluster_arguments, cli, monkeypatch):
    def update_row():
        run_sql(SHOP_URL, "UPDATE orders SET hour = hour + 1 WHERE id = 30")

    source_arguments = write_orders(SHOP_URL)
    replace_workers_after_holdout_split(dask_cluster, monkeypatch, update_row)
    error = cli("train", "m", *source_arguments, "--target", "y", *cluster_arguments, status=1)
    assert "its rows have changed" in error
    assert not Path("rulewood.db").exists()


def test_fetch_times_out_while_a_worker_is_paused_for_memory(dask_cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "WORKER_TIMEOUT_SECONDS", 0)
    with connect_to_cluster(dask_cluster.scheduler_address) as cluster:
        monkeypatch.setattr(cluster, "_list_workers", lambda: [{"status": "running"}, {"status": "paused"}])
        future = cluster.submit_task(lambda: time.sleep(1.3))
        with pytest.raises(ClusterError, match="short of memory"):
            next(cluster.fetch_results([future]))


def test_scores_are_not_written_if_rows_are_deleted_concurrently(cluster_arguments, cli, monkeypatch):
    original_method = Cluster.submit_task

    def delete_row_and_submit(*args):
        run_sql(SHOP_URL, "DELETE FROM orders WHERE id = 3")
        return original_method(*args)

    source_arguments = write_orders(SHOP_URL)
    cli("train", "m", *source_arguments, "--target", "y")
    monkeypatch.setattr(Cluster, "submit_task", delete_row_and_submit)
    error = cli("score", "m", *source_arguments, "--output", "scores.csv", *cluster_arguments, status=1)
    assert "had 3,000 rows, but the workers read 2,999" in error
    assert not list(Path().glob("*scores*"))


def test_error_messages_name_the_cause(dask_cluster, cluster_arguments, cli, monkeypatch):
    def get_training_error(*arguments):
        error = cli("train", "m", "--target", "y", *cluster_arguments, *arguments, status=1)
        return " ".join(error.split())

    source_arguments = write_orders(SHOP_URL)
    Path("orders.csv").write_text("x,y\n1,a\n")
    assert "not a file" in get_training_error("--source", "orders.csv")
    assert "has no primary key" in get_training_error("--source", SHOP_URL, "--query", "SELECT * FROM orders")
    assert 'whose key "amount" is null' in get_training_error(*source_arguments, "--key", "amount")
    assert "max_rules is not supported on a cluster" in get_training_error(*source_arguments, "--max-rules", "5")

    with monkeypatch.context() as patch:
        patch.setattr(cluster_module, "_get_installed_version", lambda: "0.0.1")
        assert "but this is 0.0.1" in get_training_error(*source_arguments)
    # A lazy import is resolved once per process, so Dask's absence must be simulated in a new one.
    program = "import sys; sys.modules['distributed'] = None; from rulewood_service.cli import main; sys.exit(main())"
    arguments = ["train", "m", "--target", "y", *cluster_arguments, *source_arguments]
    process = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert process.returncode == 1
    assert '"dask" extra' in " ".join(process.stderr.split())
    assert "Traceback" not in process.stderr

    close_workers(dask_cluster)
    assert "has no workers" in get_training_error(*source_arguments)
    dask_cluster.close()
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_SECONDS", 0.2)
    assert "Cannot reach a Dask scheduler" in get_training_error(*source_arguments)


def test_task_repr_hides_its_arguments():
    # Dask logs the repr of a failed task, whose arguments can include a database password.
    assert "secret" not in repr(_PickledFunction(partial(str, "secret")))
