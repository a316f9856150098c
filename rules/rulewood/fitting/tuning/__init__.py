"""Algorithm tuned: choose how to grow, prune and calibrate one tree by cross-validation within the training rows."""
