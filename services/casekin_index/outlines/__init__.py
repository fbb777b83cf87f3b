"""Search among outlines."""
