"""The pages, with their templates, scripts and styles."""
