"""The statistical methods, on arrays."""
