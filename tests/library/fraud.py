"""A table with a rare class: 20% of the web orders are fraud, and 0.22% of the shop orders."""

FRAUD = {"channel": ["web"] * 100 + ["shop"] * 900, "y": ["fraud"] * 20 + ["ok"] * 80 + ["fraud"] * 2 + ["ok"] * 898}
