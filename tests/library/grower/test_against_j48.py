"""Compare with Weka 3.9's J48 on the 23 public data sets in the directory RULEWOOD_REFERENCE_DATA."""

import gzip
import re

import numpy as np
import pytest

import rulewood
from rulewood.core.tree import NO_INDEX
from tests.support import REFERENCE_DIRECTORY, load_reference_dataset, skip_unless_ci

DATASET_NAMES = sorted(path.stem for path in REFERENCE_DIRECTORY.glob("j48/*.txt"))
J48_LINE_PATTERN = re.compile(r"((?:\|   )*)(.+?) (=|<=|>) (.+?)(?:: (.+) \(([\d.]+)(?:/([\d.]+))?\))?")


def parse_j48_branches(j48_output):
    """Yield (depth, field, operator, value, leaf) per branch. J48 prints thresholds to 6 decimals and weights to 2."""
    for line in j48_output.split("\n\n")[1].splitlines():
        indent, field, operator, value, outcome, weight, errors = J48_LINE_PATTERN.fullmatch(line).groups()
        if operator != "=":
            value = pytest.approx(float(value), abs=5.1e-7)
        leaf = None
        if outcome:
            leaf = outcome, pytest.approx([float(weight), float(errors or 0)], abs=0.0051)
        yield len(indent) // 4, field, operator, value, leaf


def iterate_branches(ruleset, node=0, depth=0):
    """Yield the branches of the tree in the format of `parse_j48_branches`."""
    tree = ruleset.tree
    field = ruleset.schema.fields[tree.field[node]]
    for slot, child in enumerate(tree.get_slot_children(node)):
        if field.categories:
            operator = "="
            value = field.categories[slot]
        else:
            operator = ("<=", ">")[slot]
            value = tree.threshold[node]
        if tree.field[child] == NO_INDEX:
            weights = tree.weights[child]
            outcome = ruleset.schema.classes[ruleset.tree_model.outcomes[child]]
            yield depth, field.name, operator, value, (outcome, [weights.sum(), weights.sum() - weights.max()])
        else:
            yield depth, field.name, operator, value, None
            yield from iterate_branches(ruleset, child, depth + 1)


def read_j48_predictions(name):
    path = next(REFERENCE_DIRECTORY.glob(f"j48/{name}.pred*"))
    content = path.read_bytes()
    if path.suffix == ".gz":
        content = gzip.decompress(content)
    return content.decode().splitlines()


def test_all_reference_datasets_are_present():
    if not REFERENCE_DIRECTORY.exists():
        skip_unless_ci("RULEWOOD_REFERENCE_DATA is not set to the reference data directory")
    assert len(DATASET_NAMES) == 23


@pytest.mark.parametrize("name", DATASET_NAMES)
def test_tree_and_predictions_match_j48(name):
    frame, metadata = load_reference_dataset(name)
    ruleset = rulewood.train(
        frame, target="class", algorithm="c45", nominal=metadata["nominal"], holdout=0, missing="blend"
    )

    j48_output = (REFERENCE_DIRECTORY / "j48" / f"{name}.txt").read_text()
    assert list(iterate_branches(ruleset)) == list(parse_j48_branches(j48_output))
    assert [ruleset.tree.leaves, ruleset.tree.size] == [int(count) for count in re.findall(r": \t(\d+)", j48_output)]

    expected = read_j48_predictions(name)
    assert ruleset.predict(frame).tolist() == expected
    row_indices = np.random.default_rng(0).permutation(len(frame))[:500]
    decisions = [ruleset.decide(record).decision for record in frame.iloc[row_indices].to_dict("records")]
    assert decisions == [expected[index] for index in row_indices]
