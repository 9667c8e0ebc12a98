"""The process that makes runs: its line to the runner, building components, and watching users' code."""
