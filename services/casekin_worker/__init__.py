"""The scheduler, and a handler for each kind of job."""
