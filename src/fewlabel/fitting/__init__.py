"""One fit. `fit` shows its steps, and each step has a file of its own."""
