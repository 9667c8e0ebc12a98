"""The factory: the classes, functions and notebooks that blueprints name, and their parameters."""
