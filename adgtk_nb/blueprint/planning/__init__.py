"""From a blueprint to a plan, with its pins."""
