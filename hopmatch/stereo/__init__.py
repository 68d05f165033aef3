"""Stereo parallax on a volume of neurons."""
