"""Helping a person to label: `suggest`, and the page of `review`."""
