"""Database URLs and engines, and everything that differs between databases.

Each database has one `Dialect` subclass. Sources and outputs get it from `registry.get_dialect`, and have no branches
on the database of their own.
"""
