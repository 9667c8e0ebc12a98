"""Statistics, as pure functions of DataFrames."""
