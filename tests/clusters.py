"""Dask clusters for tests and benchmarks. They listen on 127.0.0.1 only."""

from distributed import LocalCluster


def create_local_cluster(worker_count, **options):
    """Return a cluster of single-threaded workers. Without a dashboard, Dask still serves HTTP health checks."""
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **options,
    )
