"""Read rows from database tables, queries and files. Nothing in this package writes to a source."""
