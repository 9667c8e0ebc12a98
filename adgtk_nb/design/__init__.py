"""Keeps the documented command `python -m adgtk_nb.design.schema` working."""
