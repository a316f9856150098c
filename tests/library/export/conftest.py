from contextlib import ExitStack
from functools import cache, partial

import pytest

from tests.conftest import create_temporary_database
from tests.library.export.engines import run_dmn, run_duckdb, run_jdm, run_jpmml, run_pmml, run_python, run_sql_export

DATABASES = ["sqlite", "postgresql", "mariadb"]
RUNNERS = {
    "duckdb": run_duckdb,
    "python": run_python,
    "jdm": run_jdm,
    "dmn": run_dmn,
    "pmml": run_pmml,
    "jpmml": run_jpmml,
}


@pytest.fixture(scope="module")
def get_database_url(tmp_path_factory):
    """A function from a dialect name to the URL of a database that the tests of one module share."""
    sqlite_path = tmp_path_factory.mktemp("exports") / "source.db"
    with ExitStack() as stack:
        yield cache(lambda dialect: stack.enter_context(create_temporary_database(dialect, sqlite_path)))


@pytest.fixture(params=[*DATABASES, *RUNNERS])
def engine(request):
    return request.param


@pytest.fixture
def run_export(engine, get_database_url):
    """A function (ruleset, columns) that exports the rule set and evaluates the columns in `engine`."""
    if engine in DATABASES:
        return partial(run_sql_export, get_database_url(engine))
    return RUNNERS[engine]
