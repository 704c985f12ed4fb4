"""Training any method on any kind of data: its settings, the three modes, and the one loop."""
