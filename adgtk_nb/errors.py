"""The error that users see."""


class AdgtkError(ValueError):
    """Something that the user can fix. The message says what and how, so no traceback is shown."""

    def _render_traceback_(self) -> list[str]:  # IPython's hook
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]
