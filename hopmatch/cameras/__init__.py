"""Calibrated cameras: lenses, rectification and RPCs, and from disparity to depth and heights."""
