"""Backup, restore, erasure, retention, and the archive's health."""
