"""For any training options, the store, SQL conditions, batch scoring and the CLI agree with the library."""

import csv
import json
from dataclasses import asdict
from pathlib import Path

import pytest

import rulewood
import rulewood_service
from rulewood_service.json_codec import dump_json
from rulewood_service.store.database import Store
from rulewood_service.workflows.decisions.model_cache import ModelCache
from tests.support import (
    WEATHER,
    convert_to_records,
    generate_training_case,
    load_stored_rules,
    run_sql,
    train_from_source,
    train_orders_model,
    write_table,
)

pytestmark = pytest.mark.usefixtures("small_ensembles")

ROW_COUNT = 150


def decide_rows(engine, columns):
    """Return the JSON decision for each row, or None where the engine rejects the row."""
    results = []
    for record in convert_to_records(columns):
        try:
            result, _ = engine.decide(record)
        except rulewood.RecordError:
            results.append(None)
        else:
            results.append(json.loads(dump_json(result)))
    return results


def count_matching_rows(source, rule):
    [(row_count,)] = run_sql(source, f"SELECT COUNT(*) FROM t WHERE {rule.where}")
    return row_count


def assert_service_matches_library(cli, source, seed):
    columns, options = generate_training_case(seed, row_count=ROW_COUNT)
    keyed_columns = {"id": list(range(1, ROW_COUNT + 1))} | columns
    write_table(source, "t", keyed_columns, key="id")
    train_from_source(source, "t", "y", holdout=0.2, **options)
    ruleset = rulewood.train(keyed_columns, "y", key="id", holdout=0.2, **options)

    service_rules = load_stored_rules()
    for service_rule, library_rule in zip(service_rules, ruleset.rules, strict=True):
        assert asdict(service_rule).items() >= asdict(library_rule).items()
        assert count_matching_rows(source, service_rule) == service_rule.training.rows + service_rule.holdout.rows

    with Store() as store:
        results = decide_rows(ModelCache(store).load("m", None).engine, columns)
    assert results == decide_rows(ruleset.engine, columns)

    cli("score", "m", "--source", source, "--query", "SELECT * FROM t ORDER BY id", "--output", "out.csv")
    with Path("out.csv").open() as file:
        scores = [(row["rule_id"], row.get("action") or None) for row in csv.DictReader(file)]
    assert scores == [(result["rule"]["id"], result.get("action")) if result else ("", None) for result in results]

    assert f"{len(service_rules)} rule" in cli("report", "m")
    assert service_rules[0].id in cli("rules", "m", "--tree")
    assert service_rules[0].id in cli("rules", "m")
    assert "Baseline" in cli("evaluate", "m", "--source", source, "--table", "t")
    assert cli("why", "m", "--json")["notes"] == ruleset.why(keyed_columns).notes
    accepted_index = next(index for index, result in enumerate(results) if result)
    accepted_record = convert_to_records(columns)[accepted_index]
    assert results[accepted_index]["rule"]["id"] in cli("decide", "m", json.dumps(accepted_record))


@pytest.mark.parametrize("seed", range(35))
def test_service_matches_library_on_sqlite(cli, seed):
    assert_service_matches_library(cli, "sqlite:///s.db", seed)


@pytest.mark.parametrize("seed", [2, 4, 9, 17])
def test_service_matches_library_on_every_database(cli, source, store_url, seed):
    assert_service_matches_library(cli, source, seed)


def test_command_line_options_round_trip_through_a_spec_file(cli):
    write_table("sqlite:///s.db", "t", WEATHER)
    table_arguments = ["--source", "s.db", "--table", "t", "--target", "play"]
    options = ["--cost", "no:yes=2", "--band", "go=0", "--band", "stay=0.5", "--increasing", "humidity", "--grouping"]
    spec = cli("train", "m", *table_arguments, *options, "--validation", "0.3", "--json")["spec"]
    Path("m.toml").write_text(cli("spec", "m"))
    assert cli("train", "other", "--spec", "m.toml", "--json")["spec"] == spec
    assert spec["options"]["validation"] == 0.3
    assert cli("train", "m", "--algorithm", "auto", "--json")["spec"]["options"]["cost"] == ["no:yes=2"]


@pytest.mark.usefixtures("small_ensembles")
def test_report_of_auto_compares_with_the_ensembles(cli):
    train_orders_model(300, algorithm="auto")
    assert "gradient boosting" in cli("report", "m")


def test_why_command_prints_split_diagnostics(cli):
    write_table("sqlite:///s.db", "t", WEATHER)
    train_from_source("s.db", "t", "play")
    output = cli("why", "m")
    for expected in ("Entropy 0.9403", "0.2467", "1.5774", "0.1564", "tested here"):
        assert expected in output
    assert "humidity <= 75" in cli("why", "m", "--node", "5")
    assert "0 to 7" in cli("why", "m", "--node", "8", status=1)


def test_ruleset_is_published_from_python_or_from_a_file(cli):
    ruleset = rulewood.train(WEATHER, "play")
    assert rulewood_service.publish("m", ruleset).live
    ruleset.save("rules.json")
    assert cli("publish", "m", "rules.json", "--json")["version"] == 2
    assert cli("decide", "m", '{"outlook": "sunny", "humidity": 80}', "--json")["rule"]["id"] == ruleset.rules[-1].id

    write_table("sqlite:///s.db", "t", WEATHER)
    row_counts = [count_matching_rows("sqlite:///s.db", rule) for rule in load_stored_rules()]
    assert row_counts == [rule.training.rows for rule in ruleset.rules]
    assert "--source" in cli("why", "m", status=1)
    assert "0.9403" in cli("why", "m", "--source", "s.db", "--table", "t")
