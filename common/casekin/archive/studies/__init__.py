"""Studies: whose they are, what reviewers add, and their analyses."""
