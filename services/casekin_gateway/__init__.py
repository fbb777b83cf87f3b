"""The gateway: the API and the pages."""
