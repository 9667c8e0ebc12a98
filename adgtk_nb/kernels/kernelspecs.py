"""Which kernel a notebook gets: the current interpreter, or another that is installed."""

import json
import sys
from dataclasses import dataclass
from typing import Any

from ..errors import AdgtkError
from ..formatting import suggest

CAN_FORK = sys.platform == "linux"  # macOS's system libraries are not safe after a fork


@dataclass(frozen=True)
class KernelChoice:
    name: str
    requested: str
    language: str
    spec: Any = None  # another installed kernel's KernelSpec; None is the current interpreter
    note: str = ""  # for the manifest


def choose_kernel(source: str, kernel: str) -> KernelChoice:
    """Raises AdgtkError if this notebook cannot run here with `isolation.kernel` set to `kernel`."""
    choice = _named_kernel(source)
    if kernel == "warm" and (choice.spec or not CAN_FORK):
        raise AdgtkError(
            "isolation.kernel is 'warm', but a kernel is forked only on Linux, and only for a notebook "
            "that is saved with the kernel 'python3'; use 'auto' or 'cold'"
        )
    return choice


def _named_kernel(source: str) -> KernelChoice:
    metadata = json.loads(source.removeprefix("\ufeff")).get("metadata") or {}
    kernelspec = metadata.get("kernelspec") or {}
    requested = kernelspec.get("name") or ""
    language = kernelspec.get("language") or (metadata.get("language_info") or {}).get("name") or "python"
    note = "" if requested else "the notebook names no kernel; ran on the current interpreter"
    if requested != "python3" and (requested or language.lower() != "python"):
        import jupyter_client  # the package first: another thread may be importing it

        specs = jupyter_client.kernelspec.KernelSpecManager()
        installed = specs.find_kernel_specs()
        if requested.lower() in installed:
            spec = specs.get_kernel_spec(requested)
            return KernelChoice(requested, requested, spec.language.lower(), spec)
        if language.lower() != "python":
            raise AdgtkError(
                f"the notebook needs the {language} kernel {requested!r}, which is not installed; "
                f"install it, or {suggest(requested, installed)}"
            )
        note = f"kernel {requested!r} is not installed; ran on the current interpreter"
    return KernelChoice("python3", requested, "python", note=note)
