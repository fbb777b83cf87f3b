"""The index: trees in memory that follow the database."""
