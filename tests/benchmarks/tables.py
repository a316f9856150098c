"""The benchmark tables: public sets in RULEWOOD_REFERENCE_DATA, and those that workloads.py beside it makes."""

import os
import runpy
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from rulewood_service.databases.connections import create_engine, parse_url
from tests.benchmarks.pandas_peer import with_categories
from tests.conftest import create_temporary_database


def load(name, rows=1_000_000):
    if "RULEWOOD_REFERENCE_DATA" not in os.environ:
        sys.exit("Set RULEWOOD_REFERENCE_DATA to the folder of reference data.")
    folder = Path(os.environ["RULEWOOD_REFERENCE_DATA"]).resolve()
    if (path := folder / f"{name}.csv.gz").exists():
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    else:
        frame = runpy.run_path(str(folder.parent / "workloads.py"))[name](rows, 1)
    return with_categories(frame)  # which scikit-learn needs, and both sides get the same frame


def to_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as database:
        frame.to_sql("rows", database, index=False, chunksize=50_000)
    return f"sqlite:///{path}"


def environment(folder):
    return os.environ | {"RULEWOOD_DATABASE_URL": f"sqlite:///{folder / 'store.db'}"}


def train_arguments(source):
    return ["train", "bench", "--source", source, "--table", "rows", "--target", "class", "--json"]


@contextmanager
def in_postgresql(frame):
    """The URL of a new database that holds the frame, on the server that the tests use."""
    with create_temporary_database("postgresql", None) as url:
        engine = create_engine(parse_url(url))
        frame.head(0).to_sql("rows", engine, index=False)
        with engine.begin() as connection, connection.connection.cursor().copy("COPY rows FROM STDIN CSV") as copy:
            copy.write(frame.to_csv(index=False, header=False))
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE rows")  # or whoever reads first pays for it
        engine.dispose()
        yield url
