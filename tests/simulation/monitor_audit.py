"""Compare the figures of a drift report with those computed from the simulation's own record of the decisions.

Nothing here calls the product's code. Bins are evaluated from their labels, as a reader would understand them.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

_ROUNDING_ERROR = 1e-9
_MIN_PSI_SHARE = 1e-4


class Figure(NamedTuple):
    """A reported figure and its true value. `margin` is the stated error of an estimate, and otherwise 0."""

    name: str
    reported: float | None
    truth: float | None
    margin: float = 0

    @property
    def is_correct(self):
        if pd.isna(self.reported) or pd.isna(self.truth):
            return pd.isna(self.reported) and pd.isna(self.truth)
        return abs(self.reported - self.truth) <= self.margin + _ROUNDING_ERROR


def audit_drift_report(report, rules, decisions, now):
    """Yield the figures of one version's `report`.

    Args:
        report: The response of `GET .../drift`.
        rules: The version's rules, as `GET .../rules` lists them.
        decisions: The version's rows of `Year.decisions`.
        now: The time of the report.
    """
    holdouts = pd.DataFrame(
        [
            (rule["id"], rule["action"], holdout["rows"], holdout["precision"], holdout["class_counts"].get("bad", 0))
            for rule in rules
            if (holdout := rule["holdout"]) and holdout["rows"]
        ],
        columns=["rule", "action", "rows", "precision", "bad_rows"],
    ).set_index("rule")
    has_actual = decisions.known_at <= now
    decisions = decisions.assign(
        correct=(decisions.decision == decisions.y).astype(float).where(has_actual),
        bad=(decisions.y == "bad").astype(float).where(has_actual),
        expected_correct=decisions.rule.map(holdouts.precision).where(has_actual),
        expected_bad=decisions.rule.map(holdouts.bad_rows / holdouts.rows).where(has_actual),
    )
    yield from _audit_period(report["total"], decisions)
    months = dict(list(decisions.groupby(decisions.decided_at.dt.tz_localize(None).dt.to_period("M").astype(str))))
    yield Figure("month count", len(report["months"]), len(months))
    for month in report["months"]:
        yield from _audit_period(month, months[month["period"]])
    recent = decisions[decisions.decided_at >= pd.Timestamp(report["since"] or now)]
    yield Figure("records", report["records"], len(recent))
    for day in report["days"]:
        yield from _audit_totals(day, decisions[decisions.decided_at.dt.normalize() == f"{day['day']}T00:00Z"])
    for action in report["actions"]:
        yield from _audit_action(action, decisions, recent, holdouts)
    if len(recent):
        yield from _audit_distributions(report, recent)


def _audit_totals(figures, decisions):
    yield Figure("decisions", figures["decisions"], len(decisions))
    yield Figure("actuals", figures["actuals"], decisions.correct.count())
    yield Figure("accuracy", figures["score"], decisions.correct.mean())


def _audit_period(figures, decisions):
    yield from _audit_totals(figures, decisions)
    compared = decisions[decisions.expected_correct.notna()]
    yield Figure("compared", figures["compared"], len(compared))
    yield Figure("compared accuracy", figures["observed"], compared.correct.mean())
    yield Figure("expected accuracy", figures["expected"], compared.expected_correct.mean())


def _audit_action(figures, decisions, recent, holdouts):
    action = figures["action"]
    rows = decisions[decisions.action == action]
    expected_share = holdouts.rows[holdouts.action == action].sum() / holdouts.rows.sum()
    yield Figure("action share", figures["share"], (recent.action == action).mean())
    yield Figure("expected action share", figures["expected_share"], expected_share)
    yield Figure("action actuals", figures["actuals"], rows.bad.count())
    yield Figure("action rate", figures["rate"], rows.bad.mean())
    yield Figure("expected action rate", figures["expected_rate"], rows.expected_bad.mean())


def _audit_distributions(report, recent):
    shares = []
    for segment in report["segments"]:
        masks = [_evaluate_condition(condition, recent) for condition in segment["name"].split(" AND ")]
        shares.append(np.all(masks, axis=0).mean())
        yield Figure("branch share", segment["seen"], shares[-1])
    yield Figure("PSI", report["psi"], _compute_psi(report["segments"], shares))
    for field, bins in report["fields"].items():
        shares = [_evaluate_bin(field_bin["name"], recent[field]).mean() for field_bin in bins]
        for field_bin, share in zip(bins, shares, strict=True):
            yield Figure("field share", field_bin["seen"], share, report["margin"])
        # The PSI of a sample has no stated error, so it is checked against the shares that are shown.
        psi_shares = [field_bin["seen"] for field_bin in bins] if report["margin"] else shares
        yield Figure("field PSI", report["field_psi"][field], _compute_psi(bins, psi_shares))


def _evaluate_condition(text, rows):
    """Return the mask of a condition such as "(3 < x <= 5 or missing)" or "plan in (basic, team)"."""
    if match := re.fullmatch(r"(\w+) (?:=|in) \(?(.+?)\)?", text):
        return rows[match[1]].isin(match[2].split(", "))
    if match := re.fullmatch(r"\((.*?([a-z_]+).*) or missing\)", text):
        return rows.eval(match[1]) | rows[match[2]].isna()
    return rows.eval(text)


def _evaluate_bin(label, values):
    if label == "unknown":
        return values.isna()
    if not pd.api.types.is_numeric_dtype(values):
        return values == label
    return values.to_frame("x").eval("x " + label.replace(" to ", " and x <= "))


def _compute_psi(bins, shares):
    expected = np.maximum([reported_bin["expected"] for reported_bin in bins], _MIN_PSI_SHARE)
    observed = np.maximum(shares, _MIN_PSI_SHARE)
    return ((observed - expected) * np.log(observed / expected)).sum()
