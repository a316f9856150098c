"""Saving, loading, promoting and rolling back versions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

import rulewood
from rulewood_service.errors import NotFoundError
from rulewood_service.store import tables
from rulewood_service.store.database import Store
from rulewood_service.store.versions import writer
from rulewood_service.workflows.decisions.model_cache import ModelCache
from rulewood_service.workflows.registry.promotion import promote_version, roll_back_promotion
from rulewood_service.workflows.registry.queries import list_models, list_promotions, list_rules
from tests.support import (
    WEATHER,
    convert_to_records,
    generate_random_columns,
    run_sql,
    train_from_columns,
    train_from_source,
    write_table,
)


@pytest.mark.parametrize(
    ("seed", "missing", "algorithm"),
    [(0, "route", "tuned"), (3, "route", "c45"), (5, "blend", "tuned"), (6, "blend", "c45")],
)
def test_loaded_version_equals_the_trained_rule_set(store_url, seed, missing, algorithm):
    columns = generate_random_columns(seed, row_count=1100, missing_fraction=0.2)
    class_indices = [int(class_name[1]) for class_name in columns["y"]]
    columns["at"] = [f"2024-01-{1 + index + row % 3:02} 10:00:00.25" for row, index in enumerate(class_indices)]
    columns["y"] = class_indices if seed % 2 else [index == 0 for index in class_indices]
    ruleset = rulewood.train(columns, "y", algorithm=algorithm, holdout=0.2, missing=missing)
    assert train_from_columns(columns, "y", algorithm=algorithm, missing=missing).report == ruleset.report
    with Store() as store:
        loaded_rules = list_rules(store, "m", None, include_sql=True).items
        assert list_rules(store, "m", None, offset=2, limit=3, include_sql=True).items == loaded_rules[2:5]
        loaded_engine = ModelCache(store).load("m", None).engine
    assert len(loaded_rules) > 2
    for loaded_rule, trained_rule in zip(loaded_rules, ruleset.rules, strict=True):
        assert asdict(loaded_rule).items() >= asdict(trained_rule).items()
    for record in convert_to_records(columns):
        assert loaded_engine.decide(record) == ruleset.engine.decide(record)


def test_failed_save_leaves_no_rows(store_url, monkeypatch):
    monkeypatch.setattr(writer, "_publish_draft", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train_from_columns(WEATHER, "play")
    row_counts = {name: run_sql(store_url, f"SELECT COUNT(*) FROM {name}")[0][0] for name in tables.metadata.tables}
    assert row_counts.pop(tables.state.name) == 1  # an empty store has this row too
    assert set(row_counts.values()) == {0}


def test_interrupted_save_is_hidden_and_deleted_by_a_later_save(store_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(writer, "_publish_draft", lambda *_: 1 / 0)
        patch.setattr(writer, "_discard_drafts", lambda *_: None)
        with pytest.raises(ZeroDivisionError):
            train_from_columns(WEATHER, "play")
    assert run_sql(store_url, "SELECT COUNT(*) FROM rulewood_rules") == [(5,)]
    with Store() as store:
        assert list_models(store).items == []
        with store.begin_transaction() as connection:
            connection.execute(tables.versions.update().values(created_at=datetime.now(UTC) - timedelta(days=2)))
    assert train_from_columns(WEATHER, "play").version == 1
    assert run_sql(store_url, "SELECT COUNT(*) FROM rulewood_rules") == [(5,)]


def test_concurrent_saves_get_distinct_version_numbers(store_url):
    write_table("sqlite:///source.db", "t", WEATHER)
    with ThreadPoolExecutor(4) as pool:
        summaries = list(pool.map(lambda _: train_from_source("sqlite:///source.db", "t", "play"), range(4)))
    live_by_version = {summary.version: summary.live for summary in summaries}
    assert live_by_version == {1: True, 2: False, 3: False, 4: False}


def test_rollback_undoes_promotions_in_reverse_order(store_url):
    for _ in range(3):
        train_from_columns(WEATHER, "play")
    with Store() as store:
        for version in (3, 3, 2):
            promote_version(store, "m", version, "analyst", f"trying {version}")
        assert roll_back_promotion(store, "m", "on call", "worse").version == 3
        assert roll_back_promotion(store, "m", "on call", "worse").version == 1
        with pytest.raises(rulewood.RulewoodError, match="nothing to roll back to"):
            roll_back_promotion(store, "m", "on call", "")
        with pytest.raises(NotFoundError, match="versions 1 to 3"):
            promote_version(store, "m", 4, "analyst", "")
        promotions = list_promotions(store, "m").items
        assert list_models(store).items[0].live_version == 1
    history = [(promotion.version, promotion.made_by, promotion.reason) for promotion in promotions]
    assert history[2:4] == [(2, "analyst", "trying 2"), (3, "on call", "worse")]
    assert abs(promotions[-1].made_at - datetime.now(UTC)) < timedelta(minutes=5)
