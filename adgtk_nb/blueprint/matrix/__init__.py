"""From factors to variants."""
