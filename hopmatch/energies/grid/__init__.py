"""Energies with a label for each site of an image: for pixels in `energy`, and for superpixels in `planes`."""
