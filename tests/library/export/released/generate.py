"""Save small rule sets with the installed release, together with the predictions that it makes from them.

Usage: python tests/library/export/released/generate.py tests/library/export/released/FORMAT_VERSION.json
"""

import json
import sys
from pathlib import Path
from random import Random

import rulewood

ROW_COUNT = 400
# The target column and the options, by the name of the rule set. A 7% class tests the threshold for a rare class.
TRAINING_CASES = {
    "default": ("review", {}),
    "c45": ("review", {"algorithm": "c45", "override": "IF channel = fax THEN yes"}),
    "blend": ("review", {"algorithm": "c45", "missing": "blend"}),
    "rare": ("fraud", {"band": {"pass": 0, "refer": 0.2}}),
    "auto": ("review", {"algorithm": "auto"}),
    "regression": ("minutes", {}),
}
INPUT_COLUMNS = {"amount": [10, 10, 900, 900, None, None, 990], "channel": ["web", "shop"] * 3 + ["fax"]}


def generate_orders():
    """Return the feature columns and the target columns."""
    rng = Random(0)
    order_totals = [rng.randrange(1000) for _ in range(ROW_COUNT)]
    channels = [rng.choice(["web", "shop"]) for _ in range(ROW_COUNT)]
    risk_flags = [channel == "web" and amount > 600 for amount, channel in zip(order_totals, channels, strict=True)]
    features = {"amount": [amount if row % 9 else None for row, amount in enumerate(order_totals)], "channel": channels}
    targets = {
        "review": ["yes" if rng.random() < (0.9 if is_risky else 0.05) else "no" for is_risky in risk_flags],
        "fraud": [rng.random() < (0.3 if is_risky else 0.01) for is_risky in risk_flags],
        "minutes": [round(20 * is_risky + rng.random(), 2) for is_risky in risk_flags],
    }
    return features, targets


def main():
    features, targets = generate_orders()
    lines = []
    for name, (target, options) in TRAINING_CASES.items():
        ruleset = rulewood.train(features | {target: targets[target]}, target, **options)
        saved_case = {
            "rules": [[rule.id, rule.outcome, rule.confidence, rule.risk, rule.action] for rule in ruleset.rules],
            "inputs": INPUT_COLUMNS,
            "predictions": ruleset.predict(INPUT_COLUMNS).tolist(),
            "probabilities": None if name == "regression" else ruleset.probabilities(INPUT_COLUMNS).tolist(),
            "document": json.loads(ruleset.to_json()),
        }
        lines.append(f'"{name}": {json.dumps(saved_case)}')
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main()
