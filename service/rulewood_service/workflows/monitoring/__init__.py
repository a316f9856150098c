"""Monitor models in production: actuals, log aggregates, drift, storage use, alerts and the webhook."""
