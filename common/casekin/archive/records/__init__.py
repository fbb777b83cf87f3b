"""Labels, clinical fields and reports."""
