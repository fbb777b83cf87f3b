"""Collections of outlines, and the pictures that outlines are fitted to."""
