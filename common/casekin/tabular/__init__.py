"""Tables as people save them: CSV with any separator, gzipped or not, and XLSX."""
