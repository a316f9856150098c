"""Validation of training options."""

import pytest

import rulewood
from tests.library.fraud import FRAUD


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": "frod:ok=5"}, 'Did you mean "fraud"'),
        ({"cost": "fraud=5"}, "ACTUAL:DECIDED=COST"),
        ({"cost": ["fraud:ok=0", "ok:fraud=0"]}, "no decision is better"),
        ({"class_weight": {"ok": 0}}, "above 0"),
        ({"band": {"refer": 0.1}}, "the lowest at 0"),
        ({"band": {"a": 0, "b": 40}}, "from 0 to 1"),
        ({"weight": "channel"}, "should hold numbers"),
        ({"weight": "y"}, "cannot be both"),
        ({"increasing": "channel"}, "not a number or date"),
        ({"min_rows": 5000}, "only 1,000 training rows"),
        ({"prefer": "short"}, "requires algorithm auto"),
        ({"algorithm": "auto", "prune": "none"}, "prune cannot be set with algorithm auto"),
    ],
    ids=str,
)
def test_invalid_option_error_names_the_cause(options, message):
    with pytest.raises(rulewood.DataError, match=message):
        rulewood.train(FRAUD, "y", **options)
