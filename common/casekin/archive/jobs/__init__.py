"""All work that waits for a worker."""
