"""The Casekin library: everything that works without a running service."""
