"""Twelve months of one business: traffic, late outcomes, monthly loads and automatic retraining."""

import tempfile
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
import time_machine

from tests.service.workflows.traffic import get_drift, post_actuals, post_decisions
from tests.simulation.businesses import Business, draw_outcome_delays, merge_repeat_customers
from tests.simulation.deployment import (
    SOURCE_OPTIONS,
    run_command,
    start_service,
    use_store,
    use_store_copy,
    write_source_table,
)
from tests.simulation.monitor_audit import audit_drift_report

START_TIME = datetime(2025, 1, 1, 9, tzinfo=UTC)
MONTH = timedelta(days=30)
FIELD_SHIFT_MONTH = 10
_MAX_DELAY_MONTHS = 4
_FIELD_SHIFT_FACTOR = 1.5
_EVALUATION_ROWS = 200_000


class Scenario(NamedTuple):
    """The settings of one year. Unless `has_changes`, all rows come from one distribution."""

    business: Business
    seed: int
    has_changes: bool
    has_faults: bool = False
    month_count: int = 12
    history_rows: int = 10_000
    monthly_rows: int = 2_000
    active_days_per_month: int = 3


class Year:
    """The simulation of a scenario, and what was observed in it.

    Attributes:
        decisions: The truth: each record with its outcome, its decision, and the time at which the outcome is known.
        healthy_jobs: The retraining job of each month.
        broken_jobs: Pairs of a fault's name and the job that ran on a load with that fault.
        change_accuracies: For each change, its name and the accuracy on its rows with a warm start and with `--fresh`.
        figures: The audited figures of the drift reports.
        statuses: The status of each audited report.
        alerts: The drift events, oldest first.
    """

    def __init__(self, scenario):
        self.scenario = scenario
        self.decisions = pd.DataFrame()
        self.healthy_jobs = []
        self.broken_jobs = []
        self.change_accuracies = []
        self.figures = []
        self.statuses = []
        self.alerts = []
        self._business = scenario.business
        self._rng = np.random.default_rng(scenario.seed)
        self._changes = self._business.changes if scenario.has_changes else []
        faults = list(self._business.faults.items()) if scenario.has_faults else []
        self._faults = [faults[index] for index in self._rng.permutation(len(faults))]
        self._next_id = 0
        self._previous_rows = None
        self._table = self._generate_rows(0, scenario.history_rows)
        self._reported_until = self._loaded_until = START_TIME
        # Customers from before the model still have outcomes to come, so the first loads are as large as later ones.
        self._earlier_rows = pd.concat([self._generate_earlier_rows(month) for month in range(-_MAX_DELAY_MONTHS, 0)])
        self._table = self._merge_load(self._select_load(START_TIME - _MAX_DELAY_MONTHS * MONTH, START_TIME))

    def run(self):
        """Simulate the year in a temporary directory, and return this object."""
        with (
            tempfile.TemporaryDirectory() as directory,
            chdir(directory),
            use_store("store.db"),
            time_machine.travel(START_TIME - timedelta(hours=1)) as clock,
        ):
            write_source_table("t", self._table)
            table_options = [*SOURCE_OPTIONS, "--table", "t", "--key", "id", "--target", "y"]
            run_command("train", "m", *table_options, *self._business.train_options)
            run_command("settings", "m", "--promotion", "automatic")
            for month in range(self.scenario.month_count):
                self._serve_month(clock, month)
                self._retrain_model(month)
        return self

    def _generate_rows(self, month, row_count):
        rows = self._business.generate_rows(self._rng, month if self.scenario.has_changes else 0, row_count)
        rows.insert(0, "id", self._next_id + np.arange(row_count))
        self._next_id += row_count
        return rows

    def _generate_traffic(self, month):
        rows = self._generate_rows(month, self.scenario.monthly_rows)
        if self.scenario.has_changes and month >= FIELD_SHIFT_MONTH:
            rows[self._business.shifted_field] *= _FIELD_SHIFT_FACTOR
        if self._business.has_repeat_customers and self._previous_rows is not None:
            rows = merge_repeat_customers(self._rng, rows, self._previous_rows)
        self._previous_rows = rows = rows.reset_index(drop=True)
        return self._apply_changes(rows, month)

    def _apply_changes(self, rows, month):
        for change in self._changes:
            if month >= change.month + change.is_retroactive:
                rows = change.relabel_rows(self._rng, rows)
        return rows

    def _generate_earlier_rows(self, month):
        rows = self._generate_traffic(month)
        offsets = pd.to_timedelta(self._rng.integers(MONTH.days, size=len(rows)), unit="D")
        return self._schedule_outcomes(rows.assign(decided_at=START_TIME + month * MONTH + offsets, action=None))

    def _schedule_outcomes(self, rows):
        delays = draw_outcome_delays(self._rng, rows.y, rows.action)
        return rows.assign(known_at=rows.decided_at + pd.to_timedelta(delays, unit="D"))

    def _serve_month(self, clock, month):
        rows = self._generate_traffic(month)
        day_count = self.scenario.active_days_per_month
        day_indices = self._rng.choice(day_count, len(rows), p=self._rng.dirichlet(np.ones(day_count)))
        with start_service() as (client, run_worker_tasks):
            for day_index in range(day_count):
                now = START_TIME + (month + day_index / day_count) * MONTH
                clock.move_to(now)
                # Sorted records make the batches differ, which exposes a sample that is not weighted.
                day_rows = rows[day_indices == day_index].sort_values(self._business.shifted_field)
                for batch in (day_rows[:1], day_rows[1:40], day_rows[40:]):
                    if len(batch):
                        self._decide_batch(client, batch, now)
                self._report_outcomes(client, now)
                run_worker_tasks()
            self._audit_monitor(client, now)
            events = client.get("/v1/events", params={"limit": 1000}).json()
        self.alerts = [event for event in reversed(events) if event["kind"] == "drift"]
        clock.move_to(START_TIME + (month + 1) * MONTH - timedelta(hours=1))

    def _decide_batch(self, client, rows, now):
        records = rows.drop(columns="y").replace(np.nan, None).to_dict("records")
        results = pd.DataFrame(post_decisions(client, records), index=rows.index)
        answers = results.reindex(columns=["decision_id", "version", "decision", "action"])
        decisions = rows.join(answers).assign(rule=results.rule.str.get("id"), decided_at=now)
        self.decisions = pd.concat([self.decisions, self._schedule_outcomes(decisions)], ignore_index=True)

    def _report_outcomes(self, client, now):
        known = self.decisions[self.decisions.known_at <= now]
        arrived = known[known.known_at > self._reported_until]
        self._reported_until = now
        if arrived.empty:
            return
        if not self._business.has_repeat_customers:
            post_actuals(client, arrived[["decision_id"]].to_dict("records"), arrived.y)
            return
        # Each import repeats some outcomes. An outcome occurs soon after its decision, although it is reported late.
        recent = known[known.known_at > now - MONTH / 2]
        outcomes = pd.concat([recent, arrived]).drop_duplicates("decision_id")
        occurred_at = (outcomes.decided_at + timedelta(days=1)).astype(str)
        write_source_table("outcomes", outcomes[["id", "y"]].assign(occurred_at=occurred_at))
        run_command("actuals", "m", *SOURCE_OPTIONS, "--table", "outcomes", "--observed-at", "occurred_at")

    def _audit_monitor(self, client, now):
        """Audit the live version, and the one whose outcomes are about half known."""
        versions = self.decisions.version
        earlier_versions = versions[self.decisions.decided_at <= now - 2.5 * MONTH]
        for version in {versions.max(), *earlier_versions.tail(1)}:
            report = get_drift(client, version=version)
            rules = client.get("/v1/models/m/rules", params={"version": version, "limit": 1000}).json()["items"]
            self.figures += audit_drift_report(report, rules, self.decisions[versions == version], now)
            self.statuses.append(report["status"])

    def _select_load(self, start_time, end_time):
        rows = pd.concat([self._earlier_rows, self.decisions], ignore_index=True).sort_values("decided_at")
        load = rows[(rows.known_at > start_time) & (rows.known_at <= end_time)]
        return load[self._table.columns].drop_duplicates("id", keep="last").reset_index(drop=True)

    def _merge_load(self, load):
        """Return the table with `load` upserted by id. A repetition within `load` gets a new id."""
        load = load.assign(id=np.where(load.id.duplicated(), -1 - np.arange(len(load)), load.id))
        return pd.concat([self._table[~self._table.id.isin(load.id)], load], ignore_index=True)

    def _retrain_model(self, month):
        now = START_TIME + (month + 1) * MONTH
        load = self._select_load(self._loaded_until, now)
        self._loaded_until = now
        # Later months get faults first, because their loads are more diluted and, for a lender, more selective.
        month_count = self.scenario.month_count
        for fault_name, break_load in self._faults[month_count - 1 - month :: month_count]:
            write_source_table("t", self._merge_load(break_load(load)))
            with use_store_copy():
                self.broken_jobs.append((fault_name, run_command("retrain", "m")))

        self._table = self._merge_load(load)
        for change in self._changes:
            if change.is_retroactive and change.month == month:
                self._relabel_history(change)
        write_source_table("t", self._table)
        job = run_command("retrain", "m")
        self.healthy_jobs.append(job)
        for change in self._changes:
            if month == (change.month if change.is_retroactive else self.scenario.month_count - 1):
                self._measure_change_accuracy(change, month, job["version"])
        if job["status"] == "awaiting_review":
            run_command("promote", "m", job["version"], "--reason", "The load is healthy.")

    def _relabel_history(self, change):
        """Relabel the table and every outcome that is not known yet."""
        self._table = change.relabel_rows(self._rng, self._table)
        self._earlier_rows = change.relabel_rows(self._rng, self._earlier_rows)
        is_reported = self.decisions.known_at <= self._reported_until
        relabeled = change.relabel_rows(self._rng, self.decisions)
        self.decisions["y"] = self.decisions.y.where(is_reported, relabeled.y)

    def _measure_change_accuracy(self, change, month, version):
        rows = self._generate_rows(month, _EVALUATION_ROWS).query(change.region).head(10_000)
        write_source_table("changed", change.relabel_rows(self._rng, self._apply_changes(rows, month)))
        table_options = [*SOURCE_OPTIONS, "--table", "changed"]
        with use_store_copy():
            fresh_version = run_command("retrain", "m", "--fresh")["version"]
            accuracy, fresh_accuracy = (
                run_command("evaluate", "m", *table_options, "--version", number)["evaluation"]["accuracy"]
                for number in (version, fresh_version)
            )
        self.change_accuracies.append((change.name, accuracy, fresh_accuracy))
