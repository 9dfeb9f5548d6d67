"""Fitting the motion of tissue to outlines, to texture, and to what muscle can do."""
