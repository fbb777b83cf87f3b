"""From regions to case graphs, and the distances between them."""
