"""From an acknowledged image to a study that is ready to be analysed."""
