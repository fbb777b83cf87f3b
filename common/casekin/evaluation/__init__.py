"""How well a search finds what labels call relevant."""
