"""Private values that an output could reveal indirectly: through a prediction, a data check or a driver's error."""

from random import Random

from rulewood_service.app import create_app
from rulewood_service.sources.layout import ColumnLayout, SourceLayout
from rulewood_service.store.database import Store
from rulewood_service.store.versions.catalog import find_version
from rulewood_service.workflows.privacy import mask_rules
from tests.support import (
    create_test_client,
    load_stored_rules,
    run_sql,
    train_from_columns,
    train_from_source,
    write_table,
)

MASK = "•••"
SOURCE_URL = "sqlite:///source.db"


def generate_columns(row_count=600):
    random = Random(0)
    ages = [random.randrange(20, 70) for _ in range(row_count)]
    return {
        "id": list(range(row_count)),
        "age": ages,
        "condition": random.choices(["planted-a", "planted-b", "other"], k=row_count),
        "remark": random.choices(["excluded-a", "excluded-b"], k=row_count),
        "y": ["yes" if age > 50 else "no" for age in ages],
    }


def test_prediction_of_a_private_regression_rule_is_masked(cli):
    incomes = list(range(200))
    train_from_columns({"income": incomes, "y": [income * 1.5 + 0.25 for income in incomes]}, "y")
    cli("settings", "m", "--private", "income")
    with create_test_client(create_app()) as client:
        decision = client.post("/v1/models/m/decide", json={"income": 150}).json()["decision"]
        for url in ("/v1/decisions/1", "/v1/decisions/1/replay"):
            assert client.get(url).json()["decision"] == MASK
        for url in ("/v1/decisions", "/decisions", "/decisions/1"):
            response = client.get(url)
            assert response.is_success
            assert str(decision) not in response.text
        assert client.get("/v1/decisions", params={"decision": decision}).status_code == 403
    assert MASK in cli("decisions", "1")
    assert str(decision) not in cli("decisions")


def test_override_with_masked_conditions_has_sample_rows(cli):
    train_from_columns(generate_columns(), "y", key="id", override=["IF condition != other THEN yes"])
    cli("settings", "m", "--private", "condition")
    override = load_stored_rules()[0]
    assert override.conditions[0].values == (MASK,)
    with create_test_client(create_app()) as client:
        text = client.get(f"/v1/models/m/rules/{override.id}/rows").text
    assert MASK in text
    assert "planted" not in text


def test_data_checks_and_the_profile_quote_no_private_or_excluded_value(cli):
    write_table(SOURCE_URL, "people", generate_columns(), "id")
    train_from_source(SOURCE_URL, "people", "y", ignore=["remark"])
    run_sql(SOURCE_URL, "INSERT INTO people SELECT id + 1000, age, 'planted-a', remark, y FROM people")
    assert "condition" in str(cli("retrain", "m", "--json", status=3)["findings"]["data_problems"])
    export = cli("export", "m", "--format", "json", "--version", "2")
    assert "common_values" in export
    assert "excluded-" not in export

    cli("settings", "m", "--private", "condition")
    key = cli("keys", "create", "ann", "--role", "analyst", "--json")["key"]
    with create_test_client(create_app()) as client:
        client.headers["Authorization"] = f"Bearer {key}"
        assert client.get("/v1/models/m/export?format=json").status_code == 403
        for url in ("/v1/jobs/1", "/v1/events", "/models/m/retrain", "/v1/models/m?version=2", "/models/m/history"):
            response = client.get(url)
            assert response.is_success, url
            assert "planted" not in response.text, url


def test_driver_error_that_quotes_only_a_value_is_masked(cli):
    write_table(SOURCE_URL, "people", generate_columns(), "id")
    query = "SELECT * FROM people WHERE CASE WHEN age > 100 THEN json_extract('{}', condition) ELSE 1 END"
    train_from_source(SOURCE_URL, None, "y", query=query)
    run_sql(SOURCE_URL, "UPDATE people SET age = 101 WHERE condition = 'planted-a'")
    assert "planted-a" in str(cli("retrain", "m", "--json", status=1))
    cli("settings", "m", "--private", "condition")
    assert "planted-a" not in str(cli("jobs", "--json"))


def test_clause_that_can_quote_values_of_the_layout_is_masked(cli):
    train_from_columns(generate_columns(), "y", key="id")
    rules = load_stored_rules()
    layout = SourceLayout(dialect="sqlite", columns={"age": ColumnLayout(numbers_by_text={"٤٢": 42})})
    with Store() as store, store.begin_transaction() as connection:
        version = find_version(connection, "m")
    assert mask_rules(rules, version, None, ["age"]) == rules
    assert all(MASK in rule.where and MASK in rule.select for rule in mask_rules(rules, version, layout, ["age"]))
