"""Stereo and heights on rasters that do not fit in memory: read by window, matched by tile, here or on a cluster."""
