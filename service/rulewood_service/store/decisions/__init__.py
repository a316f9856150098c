"""The decision log: writing, searching, aggregating and deleting decisions, and recording their actuals."""
