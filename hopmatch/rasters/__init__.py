"""Stereo on rasters that do not fit in memory: read by window, matched tile by tile, here or on a cluster."""
