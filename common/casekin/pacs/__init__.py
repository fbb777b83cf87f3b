"""Casekin as a DICOM client."""
