"""Short simulations. `make benchmarks ONLY=year` runs the whole years."""

from statistics import fmean

from tests.simulation.businesses import LENDER, SUBSCRIPTIONS
from tests.simulation.results import summarize_figures
from tests.simulation.year import Scenario, Year


def list_missed_targets(results):
    return [result for result in results if result.is_met is not None and not result.is_met]


def test_lender_with_outcomes_for_approved_cases_has_no_false_alarm():
    business = LENDER._replace(faults={name: LENDER.faults[name] for name in ("shuffled labels", "dropped class")})
    scenario = Scenario(business, 0, has_changes=False, has_faults=True, month_count=6)
    year = Year(scenario).run()
    assert [job["status"] for _, job in year.broken_jobs] == ["awaiting_review"] * 2
    findings = [job["findings"] for job in year.healthy_jobs]
    assert [finding["data_problems"] for finding in findings] == [[]] * 6
    assert sum(job["status"] == "promoted" for job in year.healthy_jobs) >= 5
    assert fmean(finding["kept_rows"] for finding in findings) > 0.9
    assert year.alerts == []
    assert list_missed_targets(summarize_figures(year.figures)) == []


def test_subscription_business_learns_a_change_and_counts_repeat_customers():
    business = SUBSCRIPTIONS._replace(changes=[SUBSCRIPTIONS.changes[-1]._replace(month=3)])
    scenario = Scenario(business, 0, has_changes=True, month_count=4, history_rows=5_000, active_days_per_month=2)
    year = Year(scenario).run()
    [(_, accuracy, fresh_accuracy)] = year.change_accuracies
    assert accuracy > max(fresh_accuracy - 0.003, 0.85)
    assert any(figure.name == "actuals" and figure.truth > 100 for figure in year.figures)
    assert list_missed_targets(summarize_figures(year.figures)) == []
