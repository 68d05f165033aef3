"""What is minimised: labels on a `grid`, a one-to-one `matching`, or `binary` neurons. `base` says what all offer."""
