"""Export stored versions to files."""
