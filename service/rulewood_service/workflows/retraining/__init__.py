"""Run retraining jobs, compare their candidates with the live version, and decide whether to promote them."""
