"""Register and open sources, and read their rows for a model."""
