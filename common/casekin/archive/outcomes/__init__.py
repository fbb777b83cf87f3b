"""What happened to patients: the fields that say so, and the lists and tables that show it."""
