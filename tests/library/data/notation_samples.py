"""Columns of text in each notation, shared by the tests of frames, tables and exports."""

from datetime import datetime, timedelta

ROW_COUNT = 48
# Runs of rows with one class give the rules several thresholds.
CLASSES = ["ab"[row // 12 % 2] for row in range(ROW_COUNT)]

_PRICES = [(row - 14) * 450.25 for row in range(ROW_COUNT)]
_TIMES = [datetime(2023, 9, 1) + row * timedelta(days=5, hours=7, minutes=1) for row in range(ROW_COUNT)]
_DURATIONS = [(row - 3) * timedelta(hours=7, seconds=1) for row in range(ROW_COUNT)]
_SWAP_SEPARATORS = str.maketrans(",.", ".,")

TEXTS_BY_NAME = {
    "dollars": [f"${price:,.2f}" if price >= 0 else f"(${-price:,.2f})" for price in _PRICES],
    "accounting": [
        f" $ ({-price:,.2f})" if price < 0 else f" $ {price:,.2f} " if price else " $ -   " for price in _PRICES
    ],
    "reais": [f"R$ {price:,.2f}".translate(_SWAP_SEPARATORS) for price in _PRICES],
    "euros": [f"{price:,.2f} €".translate(_SWAP_SEPARATORS) for price in _PRICES],
    "grouped": [f"{row * 450:,}".translate(_SWAP_SEPARATORS) for row in range(ROW_COUNT - 1)] + ["99.999,5"],
    "percent": [f"{row * 1.5}%" for row in range(ROW_COUNT)],
    "months": [f" {row} month{'' if row == 1 else 's'}" for row in range(ROW_COUNT)],
    "us_dates": [f"{time.month}/{time.day}/{time.year}" for time in _TIMES],
    "times": [f"{time:%d-%b-%y %I:%M %p}" for time in _TIMES],
    "month_year": [f"{datetime(2009 + row // 12, row % 12 + 1, 1):%b-%Y}" for row in range(ROW_COUNT)],
    "short_month_year": [f"{datetime(1998 + row // 12, row % 12 + 1, 1):%b-%y}" for row in range(ROW_COUNT)],
    "durations": [str(duration) for duration in _DURATIONS],
    "iso_durations": [f"PT{row}M{row}.5S" for row in range(ROW_COUNT)],
}
