"""The DICOM receiver, and the dispatcher that wakes the workers."""
