"""How an energy is minimised."""
