import parts  # noqa: F401
