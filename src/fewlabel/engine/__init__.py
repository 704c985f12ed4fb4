"""The one training loop, for every method and every kind of data."""
