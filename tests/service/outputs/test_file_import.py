"""Importing a file into a database table."""

from pathlib import Path

import pytest

from rulewood import RulewoodError
from rulewood_service.sources.files.reader import TableFile
from rulewood_service.spec import ReadOptions
from rulewood_service.store.database import LazyStore
from rulewood_service.workflows.datasets.loader import import_file
from tests.conftest import all_sources
from tests.service.sources.sample_files import format_csv, format_european_number
from tests.support import (
    assert_where_clauses_reproduce_counts,
    load_stored_rules,
    open_transaction,
    run_sql,
    train_from_source,
)


def import_csv(database, table_name, *, replace=False, text_columns=()):
    """Import t.csv from the working directory."""
    with LazyStore() as store:
        return import_file(store, Path("t.csv"), ReadOptions(), database, table_name, replace, text_columns)


def test_text_columns_are_imported_verbatim():
    Path("t.csv").write_text("v,y\n1.10,a\nNA,b\n")
    import_csv("s.db", "t", text_columns=["v"])
    assert run_sql("sqlite:///s.db", "SELECT v FROM t") == [("1.10",), ("NA",)]
    with pytest.raises(RulewoodError, match='no column "w"'):
        import_csv("s.db", "u", text_columns=["w"])


@all_sources
def test_imported_table_and_file_give_the_same_rules(source):
    european_csv = "Loans\n" + format_csv(";", format_number=format_european_number)
    Path("t.csv").write_bytes(european_csv.encode("cp1252"))
    assert import_csv(source, "t").rows == 80
    train_from_source(source, "t", "y")
    Path("clean.csv").write_text(format_csv())
    assert train_from_source("clean.csv", None, "y", "direct").spec.source == str(Path("clean.csv").resolve())
    table_rules = [(rule.id, rule.training) for rule in load_stored_rules()]
    file_rules = [(rule.id, rule.training) for rule in load_stored_rules("direct")]
    assert table_rules == file_rules
    assert_where_clauses_reproduce_counts(source)


@all_sources
def test_special_characters_in_names_and_values_are_preserved(source):
    rows = [("O'Neil", "a\\", "50%"), ("50%", "x\ty", "😀")]
    Path("t.csv").write_text('"50%",select,"q""`"\n' + "\n".join(map(",".join, rows)))
    import_csv(source, "a %s b")
    quoted_name = "`a %s b`" if source.startswith(("mariadb", "mysql")) else '"a %s b"'
    imported_rows = run_sql(source, f"SELECT * FROM {quoted_name}")
    assert imported_rows == rows
    assert imported_rows[0]._fields == ("50%", "select", 'q"`')


@all_sources
def test_replacing_a_table_requires_the_flag_and_is_atomic(source, monkeypatch):
    iterate_batches = TableFile.iterate_batches

    def fail_after_nine_rows(table_file):
        yield next(iterate_batches(table_file)).slice(0, 9)
        raise ZeroDivisionError

    Path("t.csv").write_text(format_csv())
    run_sql(source, "CREATE TABLE t (kept INTEGER)", "INSERT INTO t VALUES (7)")
    with pytest.raises(RulewoodError, match="--replace"):
        import_csv(source, "t")
    with monkeypatch.context() as patch:
        patch.setattr(TableFile, "iterate_batches", fail_after_nine_rows)
        for table_name in ("t", "other"):
            with pytest.raises(ZeroDivisionError):
                import_csv(source, table_name, replace=True)
    with open_transaction(source) as connection:
        assert connection.dialect.get_table_names(connection) == ["t"]
    assert run_sql(source, "SELECT * FROM t") == [(7,)]
    import_csv(source, "t", replace=True)
    assert run_sql(source, "SELECT COUNT(*) FROM t") == [(80,)]


@all_sources
def test_repeated_and_unique_texts_are_imported_from_many_batches(source, monkeypatch):
    monkeypatch.setattr("rulewood_service.sources.files.text_file._BLOCK_LENGTH", 20_000)
    cells = ["red", "red ", "", "N/A", "blue"]
    values = ["red", "red", None, None, "blue"]
    lines = [f"{row},{cells[row % 5]},name{row},{f'c{row % 300}' if row < 2_000 else ''}" for row in range(4_000)]
    Path("t.csv").write_text("\n".join(["n,color,name,code", *lines]))
    import_csv(source, "t")
    expected = [(row, values[row % 5], f"name{row}", f"c{row % 300}" if row < 2_000 else None) for row in range(4_000)]
    assert run_sql(source, "SELECT * FROM t ORDER BY n") == expected
