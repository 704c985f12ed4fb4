"""Networks, and the layers that scale their input."""
