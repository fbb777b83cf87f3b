"""From DICOM and mask files to volumes in patient space."""
