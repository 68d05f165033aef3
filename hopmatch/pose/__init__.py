"""Matching and pose together (Li, Markov Random Field Modeling in Computer Vision, section 5.3.2)."""
