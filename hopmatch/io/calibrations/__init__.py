"""Calibration files: `documents` parses them, `formats` knows each tool's names, and `read` joins them."""
