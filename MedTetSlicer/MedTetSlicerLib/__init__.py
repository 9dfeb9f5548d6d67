"""The form and the logic of MedTetSlicer."""
