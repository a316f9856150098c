"""Create stored versions: train on a source, locally or on a cluster, or publish rules that were trained elsewhere."""
