"""Generated problems with a known truth, and loaders for public sets. The tests use them too."""
