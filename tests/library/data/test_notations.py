"""Notations in frames, records and rule literals."""

from datetime import timedelta

import pytest

import rulewood
from rulewood.core import DURATION_NOTATION, DataError, Field, Notation, RecordError
from rulewood.data import ColumnBuilder, column_builder
from tests.library.data.notation_samples import CLASSES, TEXTS_BY_NAME
from tests.library.export.engines import assert_results_match, run_python


def train_on_texts(texts):
    return rulewood.train({"x": texts, "y": CLASSES}, target="y", algorithm="c45")


@pytest.mark.parametrize("name", TEXTS_BY_NAME)
def test_training_texts_are_read_in_frames_and_records(name):
    texts = TEXTS_BY_NAME[name]
    ruleset = train_on_texts(texts)
    assert ruleset.schema.fields[0].kind != "category"
    assert list(ruleset.predict({"x": texts})) == CLASSES
    assert [ruleset.decide({"x": text}).decision for text in texts] == CLASSES


@pytest.mark.parametrize(
    ("notation", "value", "expected"),
    [
        (Notation("point", "%"), "13.5%", 13.5),
        (Notation("point", "%"), "13.5", 13.5),
        (Notation("point", "$"), "($1,300)", -1300),
        (Notation("point", "$"), " $  (1,067.00)", -1067),
        (Notation("point", "$"), " $ -   ", 0),
        (Notation("comma", "€"), "-   €", 0),
        (Notation("comma", "R$"), "R$ 1.200,50", 1200.5),
        (Notation("point", "months"), "1 month", 1),
        (Notation("comma"), "1.234", 1234),
        (Notation("comma"), "1.25", 1.25),
        (Notation("comma"), 1.234, 1.234),
        (Notation("comma"), "n/a", None),
        (DURATION_NOTATION, "2 days 03:00:00", 183_600),
        (DURATION_NOTATION, "-1 days +23:00:00", -3600),
        (DURATION_NOTATION, "-P1DT5M", -86_700),
        (DURATION_NOTATION, "90", 90),
        (DURATION_NOTATION, timedelta(minutes=5), 300),
    ],
)
def test_number_is_read_in_the_notation_of_its_field(notation, value, expected):
    assert Field(name="x", kind="number", notation=notation).encode_value(value) == expected


def test_rule_literal_is_canonical_before_it_is_in_the_notation():
    field = Field(name="x", kind="number", notation=Notation("comma", "€"))
    assert field.encode_literal("1.234") == 1.234
    assert field.encode_literal("1.234 €") == 1234


@pytest.mark.parametrize(("name", "value"), [("dollars", "€5"), ("months", "2 years"), ("times", "03/04/2024")])
def test_other_unit_or_unknown_date_order_is_refused_by_field_name(name, value):
    with pytest.raises(RecordError, match='Field "x" must be'):
        train_on_texts(TEXTS_BY_NAME[name]).decide({"x": value})


@pytest.mark.parametrize(
    "texts",
    [["03/04/2024", "05/06/2024"], ["$5", "€5"], ["2WD", "4WD"], ["007.1", "250.1", "250.10"], ["4711-03", "4712-04"]],
)
def test_ambiguous_texts_and_codes_remain_categories(texts):
    field = train_on_texts(texts * (len(CLASSES) // len(texts))).schema.fields[0]
    assert field.categories == tuple(sorted(texts))


@pytest.mark.parametrize(
    ("texts", "reason"),
    [
        ([f"{row * 20} g" for row in range(45)] + ["1.1 kg", "1.2 kg", "1.3 kg"], "several units"),
        ([f"{row // 2:02}:{row % 2 * 30:02}" for row in range(48)], "write them as H:MM:SS"),
        ([f"{row * 5:03}" for row in range(48)], "use --numeric if they are amounts"),
        (["x", None] * 24, "algorithm tuned"),
    ],
)
def test_exclusion_reason_names_the_cause(texts, reason):
    with pytest.raises(DataError, match=reason):
        train_on_texts(texts)


@pytest.mark.parametrize("runner", ["engine", "python"])
def test_missing_token_may_be_padded(runner):
    ruleset = train_on_texts(["<0.5", *map(str, range(1, len(CLASSES)))])
    columns = {"x": [" <0.5 "]}
    if runner == "python":
        assert_results_match(run_python(ruleset, columns), ruleset, columns)
    else:
        assert ruleset.schema.fields[0].encode_value(" <0.5 ") is None


@pytest.mark.parametrize(
    ("texts", "expected"),
    [(["(-inf, 5]", "(5, 10]", "(10, 20.5]"], True), (["(0, 5]", "(4, 10]", "(10, 20]"], False)],
)
def test_disjoint_intervals_are_ordered(texts, expected):
    field = rulewood.train({"x": texts * 16, "y": list("aab") * 16}, target="y").schema.fields[0]
    assert field.ordered == expected
    assert list(field.categories) == (texts if expected else sorted(texts))


def test_canonical_field_is_stored_without_a_notation():
    assert "notation" not in train_on_texts(list(map(str, range(len(CLASSES))))).schema.fields[0].model_dump()


def test_seasons_remain_categories():
    seasons = [f"20{year:02}-{year + 1:02}" for year in range(8, 12) for _ in range(len(CLASSES) // 4)]
    assert train_on_texts(seasons).schema.fields[0].kind == "category"


def test_timedeltas_are_refused_for_a_field_with_a_unit():
    ruleset = train_on_texts([f"{row} days" for row in range(len(CLASSES))])
    with pytest.raises(RecordError, match='unit "days", but has the unit "seconds"'):
        ruleset.predict({"x": [timedelta(days=2)]})


@pytest.mark.parametrize(
    ("texts", "style"),
    [
        ([*(f"1.{row:03}" for row in range(300)), "1.234,5"], "comma"),
        ([*map(str, range(300)), "1.234,5"], "comma"),
        ([*(f"03/04/2024 {row // 60:02}:{row % 60:02}" for row in range(300)), "25/04/2024 10:00"], "dmy"),
    ],
)
def test_notation_of_a_column_over_the_label_limit_is_independent_of_row_order(monkeypatch, texts, style):
    monkeypatch.setattr(column_builder, "MAX_CATEGORIES", 20)
    results = []
    for ordered_texts in (texts, texts[::-1]):
        builder = ColumnBuilder("x")
        for start in range(0, len(texts), 50):
            builder.append_values(ordered_texts[start : start + 50])
        column = builder.build_column()
        column.convert_labels_to_numbers(column.infer_kind())
        assert column.notation == Notation(style)
        results.append(dict(zip(ordered_texts, column.numbers.tolist(), strict=True)))
    assert results[0] == results[1]
