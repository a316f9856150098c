"""The database that stores models, versions and decisions. docs/store.md documents its tables for SQL users."""
