"""Destinations for imported and scored rows. Each one writes either the complete result or nothing."""
