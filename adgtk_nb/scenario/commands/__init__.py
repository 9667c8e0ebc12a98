"""Running programs, in the sandbox."""
