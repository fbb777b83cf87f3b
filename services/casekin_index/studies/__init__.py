"""Search among studies."""
