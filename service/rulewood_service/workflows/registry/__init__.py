"""The model registry: query versions and rules, annotate them, promote them and request retraining jobs."""
