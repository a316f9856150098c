"""The simulated businesses: their customers, when their outcomes become known, and the real changes to plant."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.library.evaluation.monthly_loads import generate_loans, generate_subscriptions, list_faults

_CHANGED_BAD_RATE = 0.9
_REVIEW_APPROVAL_RATE = 0.5
_NEW_CUSTOMER_FRACTION = 0.03
_UNCHANGED_CUSTOMER_FRACTION = 0.5


class Change(NamedTuple):
    """From `month` on, most rows that match the pandas query `region` are bad.

    A retroactive change also relabels all earlier rows. Any other change reaches the table only with new outcomes.
    """

    name: str
    month: int
    region: str
    is_retroactive: bool

    def relabel_rows(self, rng, rows):
        """Return `rows` with new outcomes in the region."""
        outcomes = np.where(rng.random(len(rows)) < _CHANGED_BAD_RATE, "bad", "good")
        return rows.assign(y=rows.y.mask(rows.eval(self.region), outcomes))


class Business(NamedTuple):
    """A business whose table has the key `id` and the target `y`.

    Attributes:
        generate_rows: A function of (rng, month, row_count).
        has_repeat_customers: If true, most ids are decided every month, the table has each id's latest known outcome,
            and actuals are imported by key. Otherwise every id is new, and actuals are posted by decision id.
        shifted_field: The field whose values grow by half in the last months of a changing year.
    """

    name: str
    generate_rows: Callable
    train_options: list[str]
    has_repeat_customers: bool
    faults: dict[str, Callable]
    changes: list[Change]
    shifted_field: str


def generate_customers(rng, month, row_count):
    """Return subscriptions without the calendar month and the counter, whose distributions change in every load."""
    return generate_subscriptions(rng, month, row_count).drop(columns=["calendar_month", "total_subscribers"])


def merge_repeat_customers(rng, rows, previous_rows):
    """Give most `rows` an id from `previous_rows`, and half of those the previous values and outcome too."""
    draws = rng.random(len(rows))
    is_repeated = draws > _NEW_CUSTOMER_FRACTION
    is_unchanged = is_repeated & (rng.random(len(rows)) < _UNCHANGED_CUSTOMER_FRACTION)
    rows = rows.assign(id=np.where(is_repeated, previous_rows.id, rows.id))
    return pd.concat([rows[~is_unchanged], previous_rows[is_unchanged]]).sample(frac=1, random_state=rng)


def draw_outcome_delays(rng, outcomes, actions):
    """Return the days until each outcome is known, or NaN for a loan that is not granted.

    Bad outcomes take 30 to 90 days and good ones 60 to 120, so the first to arrive are a biased subset.
    """
    delays = rng.integers(30, 91, len(outcomes)) + 30 * (outcomes == "good")
    fails_review = (actions == "review") & (rng.random(len(outcomes)) > _REVIEW_APPROVAL_RATE)
    return np.where((actions == "decline") | fails_review, np.nan, delays)


LENDER = Business(
    name="lender",
    generate_rows=generate_loans,
    train_options=["--positive", "bad", "--band", "approve=0", "--band", "review=0.2", "--band", "decline=0.4"],
    has_repeat_customers=False,
    faults=list_faults("debt_to_income", "amount", "housing"),
    changes=[
        Change("small pattern", 1, "amount > 55000", is_retroactive=True),
        Change("one branch", 3, "credit_score > 740 and debt_to_income > 0.45", is_retroactive=True),
        Change("new outcomes only", 4, "purpose == 'car' and income < 50000", is_retroactive=False),
        Change("across branches", 6, "purpose == 'travel' and income > 60000", is_retroactive=True),
    ],
    shifted_field="income",
)
SUBSCRIPTIONS = Business(
    name="subscriptions",
    generate_rows=generate_customers,
    train_options=[],
    has_repeat_customers=True,
    faults=list_faults("usage", "fee", "plan"),
    changes=[
        Change("small pattern", 1, "usage > 65", is_retroactive=True),
        Change("one branch", 3, "plan == 'team' and usage > 25", is_retroactive=True),
        Change("new outcomes only", 4, "plan == 'plus' and tickets == 0", is_retroactive=False),
        Change("across branches", 6, "fee < 17.5", is_retroactive=True),
    ],
    shifted_field="usage",
)
