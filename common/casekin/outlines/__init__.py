"""Outlines in the plane. A point is a complex number, x + iy, with y pointing down."""
