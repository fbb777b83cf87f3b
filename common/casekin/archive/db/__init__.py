"""The database: its schema, its migrations, and the locks beside it."""
