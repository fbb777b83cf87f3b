"""The models of the public API. They import nothing heavier than pydantic."""
