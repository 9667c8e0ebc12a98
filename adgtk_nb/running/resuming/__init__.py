"""Which runs are missing, and what making them would cost."""
