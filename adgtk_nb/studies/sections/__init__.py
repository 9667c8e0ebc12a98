"""The sections of a report that follow its finding, one in each file."""
