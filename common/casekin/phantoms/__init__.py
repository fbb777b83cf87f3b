"""Seeded synthetic studies, for the demo and the tests."""
