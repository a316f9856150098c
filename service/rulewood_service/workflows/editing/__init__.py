"""Edit versions manually, compare them, and diagnose their splits."""
