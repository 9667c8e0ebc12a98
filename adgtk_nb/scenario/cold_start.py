"""A cold kernel's PYTHONSTARTUP. It imports what a fork server has preloaded, and leaves no name behind."""

try:  # noqa: SIM105
    __import__("adgtk_nb.scenario.interception")
except ImportError:  # a kernel of another environment, which lacks this package
    pass
