"""A version with many classes is stored, loaded and scored through sparse matrices."""

from dataclasses import asdict
from pathlib import Path

import pytest

import rulewood
from rulewood.core import lazy_matrix
from rulewood_service.cli import train
from tests.library.model.test_many_classes import generate_columns
from tests.support import load_stored_rules, train_from_columns


@pytest.mark.parametrize("options", [{}, {"weight": "w"}])
def test_stored_version_equals_the_dense_rule_set(cli, monkeypatch, options):
    columns = generate_columns(500, 120, label_noise=0.3)
    options = {"algorithm": "c45", "holdout": 0.2, **options}
    expected = rulewood.train(columns, "y", **options)
    expected_rules = expected.rules
    monkeypatch.setattr(lazy_matrix, "BLOCK_SIZE", 3000)
    train_from_columns(columns, "y", **options)
    for stored_rule, expected_rule in zip(load_stored_rules(), expected_rules, strict=True):
        assert asdict(stored_rule).items() >= asdict(expected_rule).items()
    cli("export", "m", "--format", "json", "--output", "m.json")
    exported_rules = rulewood.load(Path("m.json")).rules
    assert [rule.training for rule in exported_rules] == [rule.training for rule in expected_rules]
    assert [rule.holdout.class_counts for rule in exported_rules] == [
        rule.holdout.class_counts for rule in expected_rules
    ]


def test_memory_error_is_reported_without_a_traceback(cli, monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError

    monkeypatch.setattr(train, "train_model", raise_memory_error)
    Path("t.csv").write_text("a,y\n1,p\n2,q\n")
    assert "not enough memory" in cli("train", "m", "--source", "t.csv", "--target", "y", status=1)
