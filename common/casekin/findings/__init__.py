"""From regions to measurements, and from measurements to words."""
