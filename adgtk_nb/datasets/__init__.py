"""Datasets: one reader for each format, and choosing tasks from them."""
