"""Seeded monthly loads of a lender and of a subscription business, and the ways in which a load can be broken."""

import numpy as np
import pandas as pd


def generate_loans(rng, month, row_count):
    """Return one month's loans. Incomes grow, and the amounts, purposes and default rate are seasonal."""
    season = np.sin(month * np.pi / 6)
    income = rng.lognormal(10.8 + 0.005 * month, 0.45, row_count).round(-2)
    amount = (income * rng.uniform(0.05, 0.6, row_count) * (1 + 0.15 * season)).round(-1)
    credit_score = rng.normal(675 + 10 * season, 65, row_count).round()
    debt_to_income = (rng.beta(2.5, 5.5, row_count) + amount / income / 8).round(2)
    late_payments = rng.poisson(np.exp((620 - credit_score) / 90))
    housing = rng.choice(["rent", "mortgage", "own"], row_count, p=[0.42, 0.43, 0.15])
    purpose = rng.choice(["car", "home", "travel"], row_count, p=[0.4, 0.4 - 0.1 * season, 0.2 + 0.1 * season])
    log_odds = -1.9 + (675 - credit_score) / 55 + 5 * (debt_to_income - 0.35) + 0.8 * (housing == "rent") + 0.2 * season
    columns = {
        "income": income,
        "amount": amount,
        "credit_score": np.where(rng.random(row_count) < 0.04, np.nan, credit_score),
        "debt_to_income": debt_to_income,
        "late_payments": late_payments,
        "housing": housing,
        "purpose": purpose,
        "y": np.where(rng.logistic(log_odds) > 0, "bad", "good"),
    }
    return pd.DataFrame(columns)


def generate_subscriptions(rng, month, row_count):
    """Return one month's subscriptions, with a calendar month, a growing counter and seasonal usage."""
    season = np.cos(month * np.pi / 6)
    plan = rng.choice(["basic", "plus", "team"], row_count, p=[0.55, 0.33, 0.12])
    usage = rng.gamma(2, 10 * (1 + 0.2 * season), row_count).round(1)
    tickets = rng.poisson(0.6, row_count)
    log_odds = -1.2 - 0.07 * usage + 0.8 * tickets + 0.9 * (plan == "basic")
    columns = {
        "usage": usage,
        "fee": (rng.normal(20, 3, row_count) + 15 * (plan != "basic") + 0.1 * month).round(2),
        "tickets": tickets,
        "plan": plan,
        "calendar_month": month % 12 + 1,
        "total_subscribers": 1000 * month + np.sort(rng.integers(1000, size=row_count)),
        "y": np.where(rng.logistic(log_odds) > 0, "bad", "good"),
    }
    return pd.DataFrame(columns)


def generate_months(generate_load, seed, month_count, rows_per_month):
    """Return a data frame for each month, with the additional column `day`."""
    rng = np.random.default_rng(seed)
    loads = []
    for month in range(month_count):
        offsets = 30 * month + np.sort(rng.integers(30, size=rows_per_month))
        days = np.datetime64("2024-01-01") + offsets.astype("timedelta64[D]")
        loads.append(generate_load(rng, month, rows_per_month).assign(day=days.astype(str)))
    return loads


def list_faults(number, other_number, category):
    """Return, by name, functions that break a data frame. The arguments name three of its columns."""

    def shuffle_column(frame, name):
        return frame.assign(**{name: np.random.default_rng(0).permutation(frame[name].to_numpy())})

    def get_most_common(frame):
        return frame[category].mode()[0]

    return {
        "constant": lambda frame: frame.assign(**{number: 0}),
        "nulls": lambda frame: frame.assign(**{number: frame[number].where(frame.index % 3 > 0)}),
        "sentinel": lambda frame: frame.assign(**{number: frame[number].where(frame.index % 4 > 0, -1)}),
        "times 100": lambda frame: frame.assign(**{number: frame[number] * 100}),
        "divided by 100": lambda frame: frame.assign(**{number: frame[number] / 100}),
        "swapped": lambda frame: frame.assign(**{number: frame[other_number], other_number: frame[number]}),
        "shuffled column": lambda frame: shuffle_column(frame, number),
        "recoded": lambda frame: frame.assign(**{category: frame[category].replace(get_most_common(frame), "new")}),
        "flipped labels": lambda frame: frame.assign(y=np.where(frame.y == "bad", "good", "bad")),
        "one label": lambda frame: frame.assign(y=np.where(frame.index == frame.index[0], "bad", "good")),
        "shuffled labels": lambda frame: shuffle_column(frame, "y"),
        "duplicated": lambda frame: pd.concat([frame, frame]),
        "dropped class": lambda frame: frame[(frame.y == "good") | ~frame.y.duplicated()],
        "dropped segment": lambda frame: frame[frame[category] != get_most_common(frame)],
        "dropped range": lambda frame: frame[frame[number] <= frame[number].quantile(0.7)],
        "leak": lambda frame: frame.assign(
            **{other_number: np.sort(frame[other_number])[frame.y.rank(method="first").astype(int) - 1]}
        ),
    }
