"""Seeded tables with known risks, changes to plant in them, and the measurements that compare two retrainings."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulewood.data.dataframes import build_table_from_frame
from rulewood.inference.batch_prediction import find_rule_nodes

TARGET = "class"


class Population(NamedTuple):
    """A generator of rows. `generate_fields(rng, row_count)` returns a frame and the log-odds of each row.

    `changes` maps a name to a function of that frame and those log-odds, which returns the new log-odds. It may also
    modify the frame.
    """

    generate_fields: Callable
    changes: dict[str, Callable]

    def generate_rows(self, row_count, seed, change=None, is_regression=False):
        """Return a frame with a target, the log-odds of its rows, and a mask of the rows that `change` affects."""
        rng = np.random.default_rng(seed)
        frame, original_log_odds = self.generate_fields(rng, row_count)
        log_odds = self.changes[change](frame, original_log_odds) if change else original_log_odds
        latent_values = rng.logistic(log_odds)
        frame[TARGET] = latent_values if is_regression else np.where(latent_values > 0, "yes", "no")
        return frame, log_odds, log_odds != original_log_odds


def _generate_loans(rng, row_count):
    """Return loans whose risk is mostly a step function, with interactions and missing values."""
    frame = pd.DataFrame(
        {
            "score": rng.normal(675, 65, row_count).round(),
            "debt": rng.beta(2.5, 5, row_count).round(2),
            "amount": rng.integers(1, 1000, row_count),
            "late_payments": rng.poisson(0.8, row_count),
            "housing": rng.choice(["rent", "mortgage", "own"], row_count, p=[0.42, 0.43, 0.15]),
            "purpose": rng.choice(["car", "home", "education", "business"], row_count),
            "region": rng.choice(list("ABCDEFGH"), row_count),
        }
    )
    has_high_debt = frame.debt > 0.45
    log_odds = -3.5 + 3 * (frame.score < 620) + 2 * has_high_debt + 0.7 * frame.late_payments
    log_odds += 1.8 * (has_high_debt & (frame.housing == "rent"))
    frame["score"] = frame.score.mask(rng.random(row_count) < 0.04)
    return frame, log_odds.to_numpy()


def _generate_subscriptions(rng, row_count):
    """Return subscriptions whose risk is a smooth function, which every tree only approximates."""
    frame = pd.DataFrame(
        {
            "tenure": rng.integers(1, 72, row_count),
            "price": rng.uniform(20, 120, row_count).round(2),
            "tickets": rng.poisson(1.2, row_count),
            "usage": rng.lognormal(3, 0.7, row_count).round(1),
            "age": rng.integers(18, 80, row_count),
            "contract": rng.choice(["month", "year", "two years"], row_count, p=[0.55, 0.25, 0.2]),
            "channel": rng.choice(["web", "shop", "phone", "partner"], row_count, p=[0.45, 0.3, 0.15, 0.1]),
        }
    )
    log_odds = -1.2 - 0.035 * frame.tenure + 0.02 * frame.price + 0.45 * frame.tickets - 0.5 * np.log(frame.usage)
    log_odds += 1.7 * (frame.contract == "month")
    return frame, log_odds.to_numpy()


def _add_category(frame, log_odds, field_name, mask):
    frame[field_name] = frame[field_name].mask(mask, "new")
    return np.where(mask, 2, log_odds)


POPULATIONS = {
    "lender": Population(
        _generate_loans,
        {
            "one branch": lambda rows, odds: np.where((rows.score < 620) & (rows.amount > 600), -3, odds),
            "across branches": lambda rows, odds: np.where((rows.region == "C") & (rows.amount > 400), 2.5, odds),
            "new category": lambda rows, odds: _add_category(rows, odds, "housing", rows.amount % 20 == 0),
            "threshold shift": lambda rows, odds: odds + 3 * rows.score.between(620, 645).to_numpy(),
            "vanished effect": lambda rows, odds: odds - 3 * (rows.score < 620).to_numpy(),
            "rare certain pattern": lambda rows, odds: np.where(rows.amount > 985, 12, odds),
        },
    ),
    "subscription": Population(
        _generate_subscriptions,
        {
            "one branch": lambda rows, odds: np.where((rows.contract != "month") & (rows.age < 30), 1.5, odds),
            "across branches": lambda rows, odds: np.where(rows.channel == "partner", (rows.age - 49.5) / 6, odds),
            "new category": lambda rows, odds: _add_category(rows, odds, "channel", rows.age % 20 == 0),
            "threshold shift": lambda rows, odds: odds + 1.7 * (rows.contract == "year").to_numpy(),
            "vanished effect": lambda rows, odds: odds - 1.7 * (rows.contract == "month").to_numpy(),
            "rare certain pattern": lambda rows, odds: np.where(rows.age == 18, 12, odds),
        },
    ),
}


def find_row_nodes(ruleset, frame):
    """Return the node of the rule that fires for each row."""
    table = build_table_from_frame(frame, TARGET, ruleset.options)[0]
    return find_rule_nodes(ruleset.tree_model, table.recode_values(ruleset.schema))


def find_row_attributes(ruleset, frame, attribute_name):
    """Return an attribute, such as "id", of the rule that fires for each row."""
    values_by_node = np.empty(ruleset.tree_model.node_count, object)
    for rule in ruleset.rules:
        values_by_node[rule.node] = getattr(rule, attribute_name)
    return values_by_node[find_row_nodes(ruleset, frame)]


def measure_retention(previous, retrained, frame):
    """Return the percentages of the rows of `frame`, and of the rules of `previous`, that keep their rule id."""
    retained_row_mask = find_row_attributes(previous, frame, "id") == find_row_attributes(retrained, frame, "id")
    retained_ids = {rule.id for rule in previous.rules} & {rule.id for rule in retrained.rules}
    return 100 * retained_row_mask.mean(), 100 * len(retained_ids) / len(previous.rules)


def compute_expected_score(ruleset, frame, log_odds):
    """Return the expected accuracy in percent, or in regression the negated expected RMSE in percent of the noise's."""
    predictions = ruleset.predict(frame)
    if ruleset.schema.is_regression:
        noise_variance = np.pi**2 / 3
        return -100 * np.sqrt(1 + np.mean((predictions - log_odds) ** 2) / noise_variance)
    return 100 * np.mean(1 / (1 + np.exp(np.where(predictions == "yes", -log_odds, log_odds))))
