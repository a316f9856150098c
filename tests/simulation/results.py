"""Run the simulated years, and compare what happened in them with the targets."""

from collections import Counter
from datetime import datetime

import numpy as np

from tests.benchmarks.measurement import BenchmarkResult
from tests.simulation.businesses import LENDER, SUBSCRIPTIONS
from tests.simulation.year import FIELD_SHIFT_MONTH, MONTH, START_TIME, Scenario, Year

_SEED = 201
_MAX_ACCURACY_GAP = 0.003


def benchmark_simulated_years(_directory):
    """Yield the results of a stationary year with every fault, and of a year with changes, for each business."""
    for business in (LENDER, SUBSCRIPTIONS):
        stationary_year = Year(Scenario(business, _SEED, has_changes=False, has_faults=True)).run()
        changing_year = Year(Scenario(business, _SEED + 1, has_changes=True)).run()
        results = [
            *summarize_stationary_year(stationary_year),
            *summarize_changing_year(changing_year),
            *summarize_figures(stationary_year.figures + changing_year.figures),
        ]
        for result in results:
            yield result._replace(title=f"{business.name}: {result.title}")


def summarize_stationary_year(year):
    """Yield the results for broken loads, healthy candidates, rule ids and false alarms."""
    promoted_faults = [name for name, job in year.broken_jobs if job["status"] == "promoted"]
    text = ", ".join([f"{len(promoted_faults)} of {len(year.broken_jobs)}", *promoted_faults])
    yield BenchmarkResult("broken loads promoted", text, target="none", is_met=not promoted_faults)
    yield _summarize_promotions("without changes", year.healthy_jobs)

    findings = [job["findings"] for job in year.healthy_jobs]
    row_shares = [finding["kept_rows"] for finding in findings]
    rule_shares = [finding["kept_rules"] / (finding["kept_rules"] + finding["removed_rules"]) for finding in findings]
    for noun, shares, target in (("rows", row_shares, 0.9), ("rules", rule_shares, 0.8)):
        text = f"{np.mean(shares):.1%} on average, at least {min(shares):.1%}"
        yield BenchmarkResult(f"{noun} that keep their id", text, target=f"{target:.0%}", is_met=min(shares) >= target)

    alarm_count = len({(datetime.fromisoformat(alert["made_at"]) - START_TIME) // MONTH for alert in year.alerts})
    month_count = year.scenario.month_count
    is_met = alarm_count < 0.05 * month_count
    yield BenchmarkResult("months with a false alarm", f"{alarm_count} of {month_count}", "", "", "under 5%", is_met)
    statuses = ", ".join(f"{count} {status}" for status, count in Counter(year.statuses).most_common())
    yield BenchmarkResult("drift reports without changes", statuses)


def summarize_changing_year(year):
    """Yield the results for healthy candidates, for each planted change, and for the delay of alerts."""
    business = year.scenario.business
    yield _summarize_promotions("with changes", year.healthy_jobs)
    for name, accuracy, fresh_accuracy in year.change_accuracies:
        yield BenchmarkResult(
            f"accuracy on the rows of a change, {name}",
            rulewood=f"{accuracy:.1%}",
            peer=f"{fresh_accuracy:.1%} with `--fresh`",
            comparison=f"{100 * (accuracy - fresh_accuracy):+.1f} points",
            target=f"{-100 * _MAX_ACCURACY_GAP:.1f} points",
            is_met=accuracy >= fresh_accuracy - _MAX_ACCURACY_GAP,
        )
    [change] = [change for change in business.changes if not change.is_retroactive]
    first_day = f"{START_TIME + change.month * MONTH:%Y-%m-%d}"
    yield _summarize_alert_delay(
        "worse outcomes", year.alerts, change.month, lambda signal: (signal["period"] or "") >= first_day
    )
    yield _summarize_alert_delay(
        "a shifted field", year.alerts, FIELD_SHIFT_MONTH, lambda signal: signal["subject"] == business.shifted_field
    )


def summarize_figures(figures):
    """Yield the results for the exact figures and for the estimates of the drift reports."""
    exact_figures = [figure for figure in figures if not figure.margin]
    wrong_names = Counter(figure.name for figure in exact_figures if not figure.is_correct)
    text = ", ".join([f"{wrong_names.total()} of {len(exact_figures):,}", *wrong_names])
    yield BenchmarkResult("exact Monitor figures that are wrong", text, target="none", is_met=not wrong_names)
    if are_correct := [figure.is_correct for figure in figures if figure.margin]:
        text = f"{np.mean(are_correct):.1%} of {len(are_correct):,}"
        yield BenchmarkResult("estimates within their margin", text, target="95%", is_met=np.mean(are_correct) >= 0.95)


def _summarize_promotions(scope, jobs):
    count = sum(job["status"] in ("promoted", "unchanged") for job in jobs)
    title = f"healthy candidates promoted, {scope}"
    return BenchmarkResult(title, f"{count} of {len(jobs)}", target="90%", is_met=count >= 0.9 * len(jobs))


def _summarize_alert_delay(subject, alerts, month, is_relevant):
    start_time = START_TIME + month * MONTH
    times = [
        datetime.fromisoformat(alert["made_at"])
        for alert in alerts
        if any(map(is_relevant, alert["detail"]["signals"]))
    ]
    delays = [(time - start_time).days for time in times if time >= start_time]
    return BenchmarkResult(f"delay of the alert for {subject}", f"{min(delays)} days" if delays else "no alert")
