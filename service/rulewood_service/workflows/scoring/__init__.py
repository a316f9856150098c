"""Apply a stored version to the rows of a source: write its decisions, evaluate it, or sample a rule's rows."""
