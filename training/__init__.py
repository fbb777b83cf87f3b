"""Rebuilds the network and the atlas that Casekin ships, from public data."""
