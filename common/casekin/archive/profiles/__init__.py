"""Judgements, and the weights that are learned from them."""
