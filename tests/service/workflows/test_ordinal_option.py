"""Option ordinal on SQL sources."""

import pytest
import sqlalchemy as sa

from rulewood_service.databases.connections import create_engine, parse_url

SIZES = ["XS", "S", "M", "L", "XL"]


@pytest.fixture
def engine(source):
    engine = create_engine(parse_url(source))
    table = sa.Table("orders", sa.MetaData(), sa.Column("size", sa.Enum(*SIZES, name="size")), sa.Column("y", sa.Text))
    with engine.begin() as connection:
        table.metadata.create_all(connection)
        rows = [{"size": size, "y": "big" if "L" in size else "small"} for size in SIZES[1:] * 20]
        connection.execute(table.insert(), rows)
    yield engine
    engine.dispose()


def test_order_comes_from_the_enum_and_survives_retraining(source, engine, cli):
    arguments = ["train", "m", "--source", source, "--table", "orders", "--target", "y", "--ordinal"]
    if engine.name == "sqlite":
        assert "has no order" in cli(*arguments, "size", status=1)
        cli(*arguments, f"size = {', '.join(SIZES)}")
    else:
        cli(*arguments, "size")
    rules = cli("rules", "m", "--json")
    assert sorted(rule["text"] for rule in rules) == ["IF size <= M THEN y = small", "IF size >= L THEN y = big"]
    with engine.begin() as connection:
        for rule in rules:
            assert connection.scalar(sa.text(f"SELECT COUNT(*) FROM orders WHERE {rule['where']}")) == 40
        connection.execute(sa.text("INSERT INTO orders VALUES ('XS', 'small')"))
    for command, status in (("retrain", 3), ("train", 0)):  # A retrained version with equal rules is not promoted.
        version = cli(command, "m", "--json", status=status)["version"]
        assert {rule["id"] for rule in cli("rules", "m", "--version", str(version), "--json")} == {
            rule["id"] for rule in rules
        }
