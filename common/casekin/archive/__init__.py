"""The database and the files: the truth from which everything else is rebuilt."""
