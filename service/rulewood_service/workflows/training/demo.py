"""Create the demo's three small tables, and train a model on each."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rulewood.core import RulewoodError
from rulewood_service.errors import NotFoundError
from rulewood_service.spec import Spec
from rulewood_service.store.database import LazyStore
from rulewood_service.workflows.progress import ProgressReporter
from rulewood_service.workflows.registry.queries import VersionDetail, describe_version
from rulewood_service.workflows.training.pipeline import train_model


class DemoDataset(NamedTuple):
    """A demo table and the name of the model that is trained on it.

    Attributes:
        column_definitions: The SQL definitions of the columns, except for `id`. The last column is the target.
        example_record: A record for the user to try the model with.
    """

    model: str
    table: str
    description: str
    column_definitions: str
    rows: Sequence[Sequence[Any]]
    example_record: dict[str, Any]

    @property
    def target(self) -> str:
        """The name of the last column."""
        return self.column_definitions.split()[-2]


def prepare_demo(
    store: LazyStore, database_path: Path, author: str, progress: ProgressReporter
) -> Iterator[tuple[DemoDataset, VersionDetail]]:
    """Write the demo tables to a SQLite database, train on them, and yield each dataset with its live version.

    Tables and models from an earlier run are reused. An unrelated model of the same name is kept, and is not yielded.
    """
    source = f"sqlite:///{database_path.resolve()}"
    for dataset in (_build_weather_dataset(), _build_contact_lenses_dataset(), _generate_loans_dataset()):
        _create_table_if_absent(database_path, dataset)
        version = None
        with suppress(NotFoundError):
            version = describe_version(store.open(), dataset.model, None)
        if version is None:
            spec = Spec(source=source, table=dataset.table, target=dataset.target)
            version = train_model(store, dataset.model, spec, author, progress=progress)
        if version.spec.table == dataset.table and version.spec.source.endswith(database_path.name):
            yield dataset, version


def _create_table_if_absent(database_path: Path, dataset: DemoDataset) -> None:
    try:
        with closing(sqlite3.connect(database_path)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            if connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [dataset.table]).fetchone():
                return
            connection.execute(f"CREATE TABLE {dataset.table} (id INTEGER PRIMARY KEY, {dataset.column_definitions})")
            placeholders = ", ".join("?" * len(dataset.rows[0]))
            connection.executemany(f"INSERT INTO {dataset.table} VALUES (NULL, {placeholders})", dataset.rows)
    except sqlite3.Error as error:
        raise RulewoodError(
            f"Cannot write {database_path.resolve()}: {error}. Run the demo in another directory."
        ) from None


def _build_weather_dataset() -> DemoDataset:
    outlook_by_code = {"s": "sunny", "o": "overcast", "r": "rainy"}
    days = range(1, 15)
    outlook = [outlook_by_code[code] for code in "ssorrrossrsoor"]
    temperature = [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71]
    humidity = [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91]
    windy = [day in (2, 6, 7, 11, 12, 14) for day in days]
    play = ["no" if day in (1, 2, 6, 8, 14) else "yes" for day in days]
    return DemoDataset(
        model="weather",
        table="weather",
        description="Quinlan (1993), as given by Witten and Frank",
        column_definitions="outlook TEXT, temperature INTEGER, humidity INTEGER, windy BOOLEAN, play TEXT",
        rows=list(zip(outlook, temperature, humidity, windy, play, strict=True)),
        example_record={"outlook": "sunny", "temperature": 72, "humidity": 80, "windy": False},
    )


def _build_contact_lenses_dataset() -> DemoDataset:
    ages = ("young", "pre-presbyopic", "presbyopic")
    patients = product(ages, ("myope", "hypermetrope"), ("no", "yes"), ("reduced", "normal"))
    lens_by_code = {"-": "none", "s": "soft", "h": "hard"}
    lenses = [lens_by_code[code] for code in "-s-h-s-h-s-h-s-----h-s--"]
    return DemoDataset(
        model="contact-lenses",
        table="contact_lenses",
        description="Cendrowska (1987), from the UCI Machine Learning Repository",
        column_definitions="age TEXT, prescription TEXT, astigmatism TEXT, tear_rate TEXT, lenses TEXT",
        rows=[(*patient, lens) for patient, lens in zip(patients, lenses, strict=True)],
        example_record={"age": "young", "prescription": "myope", "astigmatism": "yes", "tear_rate": "normal"},
    )


def _generate_loans_dataset(row_count: int = 5_000) -> DemoDataset:
    """Return synthetic loans, for which poor credit, high debt and unstable employment raise the odds of default."""
    rng = np.random.default_rng(7)
    employment_types = ["salaried", "self-employed", "retired", "unemployed"]
    employment = rng.choice(employment_types, row_count, p=[0.66, 0.18, 0.1, 0.06])
    is_unemployed = employment == "unemployed"
    income = (rng.lognormal(10.8, 0.45, row_count) * np.where(is_unemployed, 0.4, 1)).round(-2)
    amount = (income * rng.uniform(0.05, 0.6, row_count)).round(-2).clip(1_000)
    credit_score = rng.normal(675, 65, row_count).clip(300, 850).round()
    debt_to_income = (rng.beta(2.5, 5.5, row_count) + amount / income / 8).round(2)
    late_payments = rng.poisson(np.exp((620 - credit_score) / 90))
    housing = rng.choice(["rent", "mortgage", "own"], row_count, p=[0.42, 0.43, 0.15])
    purpose = rng.choice(["car", "consolidation", "home", "education", "business"], row_count)
    term_months = rng.choice([12, 24, 36, 48, 60], row_count)

    has_high_debt = debt_to_income > 0.45
    is_indebted_renter = has_high_debt & (housing == "rent")
    funds_own_business = (employment == "self-employed") & (purpose == "business")
    main_effects = (
        -4.2 + 3.2 * (credit_score < 620) + 2.4 * has_high_debt + 2.2 * (late_payments >= 3) + 3.4 * is_unemployed
    )
    interactions = 1.6 * is_indebted_renter + 2 * funds_own_business
    outcome = np.where(rng.logistic(main_effects + interactions, 0.7) > 0, "default", "repaid")

    missing_mask = rng.random(row_count) < 0.04
    reported_scores = [
        None if is_missing else int(score) for score, is_missing in zip(credit_score, missing_mask, strict=True)
    ]
    other_columns = (income, amount, term_months, debt_to_income, late_payments, employment, housing, purpose, outcome)
    return DemoDataset(
        model="loans",
        table="synthetic_loans",
        description="synthetic: generated, not real people",
        column_definitions="credit_score INTEGER, income REAL, amount REAL, term_months INTEGER, debt_to_income REAL, "
        "late_payments INTEGER, employment TEXT, housing TEXT, purpose TEXT, outcome TEXT",
        rows=list(zip(reported_scores, *(column.tolist() for column in other_columns), strict=True)),
        example_record={
            "credit_score": 590,
            "debt_to_income": 0.52,
            "late_payments": 1,
            "employment": "salaried",
            "housing": "rent",
        },
    )
