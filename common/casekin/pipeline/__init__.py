"""From a study's files to the graph that search compares."""
