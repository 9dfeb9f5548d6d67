"""Reading DICOM studies."""
