"""Compare every executable export, run in its target engine, with the library's inference engine."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rulewood
from rulewood import ExportError
from rulewood.export.context import ExportContext
from rulewood.export.traversal import MAX_NESTING, build_nested_cases
from tests.library.editing import edit_ruleset
from tests.library.export.engines import assert_results_match
from tests.library.export.loans import train_loan_model
from tests.library.export.probes import append_probes
from tests.library.guarded_model import train_guarded_model
from tests.support import WEATHER, convert_to_records, generate_training_case

SPECIAL_NAMES = [
    *["True", "x²", "id", "a b", "a-b", "a", "_x", "select", "纹理", "date", "source", "key_1", "q\"u'o`te", "50%"],
    *["x.y", "<b>&", "raw"],
]
SPECIAL_VALUES = [
    *["O'Neil", "a,a", "<b>", "=1+1", "50%", "back\\slash", "ends\\", 'say "hi"', "both \"'", "two\nlines", "a  b"],
    *["Zoë", "zoe", "Straße", "ΟΔΟΣ", "İz", "iz", "纹理", "😀", "01", "1", "null", "NA", "]]>", "*/ --", "${x}", ":a"],
    *["a\nb", "a\u200bb", "10\xa0000"],
]


def assert_export_matches(run_export, ruleset, columns):
    assert_results_match(run_export(ruleset, columns), ruleset, columns)


def assert_export_matches_at_boundaries(run_export, ruleset, columns):
    assert_export_matches(run_export, ruleset, append_probes(ruleset, columns))


def get_unsupported_feature(engine, ruleset):
    """Return the word that the ExportError must contain, or None if the format can express the rule set."""
    if ruleset.options.uses_blending and engine != "python":
        return "blend"
    if ruleset.options.missing == "surrogate" and engine in ("jdm", "dmn"):
        return "surrogate"
    return None


@cache
def train_random_model(seed):
    columns, options = generate_training_case(seed, row_count=80)
    options["algorithm"] = options["algorithm"].replace("auto", "cart")
    if seed % 2:
        name, values = next(iter(columns.items()))
        first_value = next(value for value in values if value is not None)
        predicate = f"in ({first_value}, barred)" if isinstance(first_value, str) else f">= {first_value}"
        options["override"] = [f"IF {name} {predicate} THEN y = {columns['y'][0]}"]
    return rulewood.train(columns, target="y", **options), columns


def test_random_tables_and_options(engine, run_export):
    seed_count = {"python": 24, "jpmml": 4}.get(engine, 12)
    for seed in range(seed_count):
        ruleset, columns = train_random_model(seed)
        unsupported_feature = get_unsupported_feature(engine, ruleset)
        if unsupported_feature:
            with pytest.raises(ExportError, match=unsupported_feature):
                run_export(ruleset, columns)
        else:
            assert_export_matches_at_boundaries(run_export, ruleset, columns)


def test_dates_category_groups_bands_and_overrides(run_export):
    ruleset, columns = train_loan_model()
    assert_export_matches_at_boundaries(run_export, ruleset, columns)


def test_text_representations_and_unparsable_values(engine, run_export):
    ruleset, columns = train_loan_model()
    texts_by_field = {
        "amount": ["12.5", " -3 ", "1e3", "n/a", "", "x", "12abc", "1,5", "1_0", "1e400"],
        "opened": ["1970-01-15T23:30:00-05:00", " 1970-01-02 ", "NULL", "soon", "1970-13-01", "19700101"],
        "seen": [
            *["2024-02-29", "2024-02-29 13:00", "2024-02-29T13:00+02", "2024-02-29 09:30:00 -0330", "-", "noon"],
            *["2024-03-01T19:59:59.9999999Z", "2024-03-01T20:00:00.0000001", "2024-02-29T24:00"],
        ],
        "branch": ["4", "4.0", " 70 ", "four", ""],
        "owner": ["Yes", "F", "1", " true ", "?", "maybe"],
        "region": ["NORTH", "\tsouth\n", "Île", "Île ", "ile", "atlantis"],
    }
    if engine == "pmml":  # pypmml converts unparsable numbers to missing values before it evaluates the model
        texts_by_field["amount"] = texts_by_field["amount"][:5]
    base_records = convert_to_records(columns)[:6]
    input_records = []
    for name, texts in texts_by_field.items():
        input_records += [record | {name: text} for text in texts for record in base_records]
    text_columns = {
        name: [None if record[name] is None else str(record[name]) for record in input_records] for name in columns
    }
    assert_export_matches(run_export, ruleset, text_columns)


@pytest.mark.parametrize("exact", [False, True])
def test_special_characters_in_values(run_export, exact):
    values = [*SPECIAL_VALUES, "ZOË", " zoe", "Zoe\u0308", "STRASSE"]
    labels = [f"{value.strip()}{index}" for index, value in enumerate(values)]
    columns = {"v": values * 2, "y": labels * 2}
    ruleset = rulewood.train(
        columns, target="y", algorithm="c45", nominal=["v", "y"], exact=["v"] if exact else [], prune="none"
    )
    assert len(ruleset.rules) >= len(SPECIAL_VALUES)
    unseen_values = ["Zoé", "ZOE ", "İZ", "1.0"]
    input_columns = {name: column + unseen_values for name, column in columns.items()}
    assert_export_matches_at_boundaries(run_export, ruleset, input_columns)


def test_special_characters_in_names(run_export):
    rows = range(2 * len(SPECIAL_NAMES) + 2)
    columns = {name: [float(row // 2 == index) for row in rows] for index, name in enumerate(SPECIAL_NAMES)}
    target = "coding: utf-7\n--"
    labels = [f"k{row // 2}" for row in rows]
    ruleset = rulewood.train(columns | {target: labels}, target=target, algorithm="id3", nominal=target)
    assert len(ruleset.tree_model.used_field_indices) == len(SPECIAL_NAMES)
    assert_export_matches_at_boundaries(run_export, ruleset, columns)


@pytest.mark.parametrize("values", [(16777216.0, 16777217.0), (1e-9, 3e-9), (-1e22, 1e22), (0.1 + 0.2, 0.4)], ids=str)
def test_thresholds_keep_full_precision(run_export, values):
    columns = {"x": [*values] * 2, "y": [3, 4] * 2}
    ruleset = rulewood.train(columns, target="y")
    assert len(ruleset.rules) == 2
    assert_export_matches_at_boundaries(run_export, ruleset, columns)


def test_split_on_missingness_only(run_export):
    columns = {"x": [1.0, 2.0, 3.0, 4.0] * 2, "y": list("aabb") * 2}
    ruleset = rulewood.train(columns, target="y")
    tree = replace(ruleset.tree, threshold=np.array([np.inf, np.nan, np.nan]), unknown=np.array([2, -1, -1]))
    ruleset = replace(ruleset, tree_model=replace(ruleset.tree_model, tree=tree))
    assert [rule.conditions[0].text for rule in ruleset.rules] == ["x is not missing", "x is missing"]
    assert_export_matches_at_boundaries(run_export, ruleset, columns)


def test_missing_value_tokens_from_training(run_export):
    columns = {
        "x": [*map(str, range(40)), "TBD", "n/a"],
        "day": [*(f"2024-01-{row % 28 + 1:02}" for row in range(40)), "2024-02-30", "soon"],
        "y": ["ab"[row > 20] + "cd"[row % 28 > 9] for row in range(42)],
    }
    ruleset = rulewood.train(columns, target="y")
    assert [field.strays for field in ruleset.schema.fields] == [("TBD",), ("2024-02-30", "soon")]
    assert_export_matches(run_export, ruleset, columns)


def test_numbers_for_text_categories_and_text_for_numeric_categories(engine, run_export):
    columns = {"t": ["10", "2", "A"] * 4, "b": [0] * 6 + [4] * 6, "y": list("abcabcdefdef")}
    overrides = ["IF b = closed THEN c", "IF b not in (0, 4, shut) AND t = 2 THEN a"]
    ruleset = rulewood.train(columns, target="y", nominal=["t", "b"], algorithm="id3", override=overrides)
    input_columns = {"t": [10.0, 2.0] * 6, "b": np.repeat(["4.0", "0", "closed", "CLOSED", "shut", "1"], 2).tolist()}
    if engine in ("pmml", "jpmml"):  # PMML cannot distinguish the number 2.0 from the string "2.0"
        input_columns["t"] = ["10", "2"] * 6
    assert_export_matches(run_export, ruleset, input_columns)


@pytest.mark.parametrize("missing", ["route", "reject"])
def test_overrides_that_lack_a_value(run_export, missing):
    ruleset, columns = train_guarded_model(missing)
    assert_export_matches(run_export, ruleset, columns)


def test_manual_outcomes_and_actions(run_export):
    ruleset = rulewood.train(
        WEATHER, target="play", algorithm="id3", prune="none", band={"go": 0, "ask": 0.5, "stay": 0.9}
    )
    ruleset = edit_ruleset(ruleset, WEATHER, outcomes={ruleset.rules[0].id: "ask", ruleset.rules[-1].id: "yes"})
    assert [rule.action for rule in ruleset.rules if rule.manual] == ["ask", "go"]
    assert_export_matches(run_export, ruleset, WEATHER)


def test_single_rule(run_export):
    ruleset = rulewood.train(WEATHER, target="play", max_rules=1)
    assert len(ruleset.rules) == 1
    assert_export_matches_at_boundaries(run_export, ruleset, WEATHER)


@cache
def train_deep_model():
    """Return a rule set whose tree is a chain of splits, and a sample of its training rows."""
    rows = range(1_100)
    columns = {"x": [float(row) for row in rows], "y": ["ab"[row % 2] for row in rows]}
    ruleset = rulewood.train(columns, target="y", algorithm="id3")
    path_lengths = [len(ruleset.engine.decide({"x": x})[0]["path"]) for x in (0, 1_099)]
    assert sum(path_lengths) > 1_000
    return ruleset, {name: [*values[::140], *values[-2:]] for name, values in columns.items()}


def test_tree_deeper_than_engine_nesting_limits(run_export):
    ruleset, columns = train_deep_model()
    assert_export_matches(run_export, ruleset, columns)


@cache
def train_balanced_model():
    """Return a rule set whose tree is complete and two levels deeper than MAX_NESTING, and its training columns."""
    depth = MAX_NESTING + 2
    rows = range(2**depth)
    columns = {f"b{bit}": [float(row >> bit & 1) for row in rows] for bit in range(depth)}
    targets = [float(row) for row in rows]
    return rulewood.train(columns | {"y": targets}, target="y", algorithm="cart", prune="none"), columns


@pytest.mark.parametrize("engine", ["sqlite", "python"])
def test_balanced_tree_is_flattened_below_max_nesting(run_export):
    ruleset, columns = train_balanced_model()
    cases = build_nested_cases(ExportContext("m", ruleset.tree_model, None, ruleset.report))
    depth = 0
    while isinstance(cases[0].result, list):
        cases = cases[0].result
        depth += 1
    assert depth == MAX_NESTING
    assert len(cases[0].clauses) == 2
    assert_export_matches(run_export, ruleset, columns)


@pytest.mark.parametrize(
    ("export_format", "values", "message"),
    [
        ("jdm", [1e-30, 3e-30], "28 decimal places"),
        ("jdm", [1e30, 3e30], "nothing above"),
        ("pmml", ["a\x01", "b\x01"], "control character"),
        ("pmml", [2**53 + 1, 2**53 + 2], "too large"),
    ],
)
def test_unrepresentable_values_raise_export_error(export_format, values, message):
    nominal = [] if isinstance(values[0], float) else ["x"]
    ruleset = rulewood.train({"x": values * 2, "y": ["a", "b"] * 2}, target="y", nominal=nominal)
    with pytest.raises(ExportError, match=message):
        ruleset.export(export_format)
