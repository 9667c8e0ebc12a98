"""Which kernel a notebook gets, and which libraries may be imported for it before a fork."""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import AdgtkError
from ..formatting import suggest

CAN_FORK = sys.platform == "linux"  # macOS's system libraries are not safe after a fork

# Importing these opens no device and leaves no thread that a child would wait for.
LIBRARIES = frozenset(
    {"matplotlib", "numpy", "openai", "pandas", "PIL", "pyarrow", "pydantic", "requests", "scipy"}
    | {"seaborn", "sklearn", "statsmodels", "torch", "yaml"}
)

_IMPORT = re.compile(
    r"(?:^|;)[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[\w., \t]+)", re.MULTILINE
)
_SETS_VARIABLES = re.compile(
    r"environ\[[^\n]*\]\s*=(?!=)|environ\.(?:setdefault|update|pop)|%(?:set_)?env|dotenv"
)


@dataclass(frozen=True)
class Choice:
    name: str
    requested: str
    language: str
    spec: Any = None  # another installed kernel's KernelSpec; None is the current interpreter
    note: str = ""
    imports: tuple[str, ...] = ()


def check_kernel(source: str, kernel: str) -> None:
    """Raise AdgtkError if this notebook cannot run here with `isolation.kernel` set to `kernel`."""
    check_start(choose(source), kernel)


def kernel_note(source: str) -> str:
    """A warning if the notebook names a kernel that it will not get."""
    choice = choose(source)
    absent = choice.requested and choice.note
    return f"the kernel {choice.requested!r} is not installed, so runs use {sys.executable}" if absent else ""


def check_start(choice: Choice, kernel: str) -> None:
    if kernel == "warm" and not CAN_FORK:
        raise AdgtkError(
            "isolation.kernel is 'warm', but forking is safe only on Linux; use 'auto' or 'cold'"
        )
    if kernel == "warm" and choice.spec:
        raise AdgtkError(
            f"isolation.kernel is 'warm', but the notebook names the kernel {choice.name!r}, which cannot "
            "be forked; use 'auto' or 'cold', or save the notebook with the kernel 'python3'"
        )


def choose(source: str) -> Choice:
    notebook = json.loads(source.removeprefix("\ufeff"))
    metadata = notebook.get("metadata") or {}
    named = metadata.get("kernelspec") or {}
    requested = named.get("name") or ""
    language = named.get("language") or (metadata.get("language_info") or {}).get("name") or "python"
    note = "" if requested else "the notebook names no kernel; ran on the current interpreter"
    if requested != "python3" and (requested or language.lower() != "python"):
        import jupyter_client  # the package first: another thread may be importing it

        specs = jupyter_client.kernelspec.KernelSpecManager()
        if requested.lower() in (installed := specs.find_kernel_specs()):
            spec = specs.get_kernel_spec(requested)
            return Choice(requested, requested, spec.language.lower(), spec)
        if language.lower() != "python":
            raise AdgtkError(
                f"the notebook needs the {language} kernel {requested!r}, which is not installed; "
                f"install it, or {suggest(requested, installed)}"
            )
        note = f"kernel {requested!r} is not installed; ran on the current interpreter"
    cells = [cell for cell in notebook.get("cells", []) if cell.get("cell_type") == "code"]
    code = "\n".join("".join(cell.get("source", "")) for cell in cells)
    return Choice("python3", requested, "python", note=note, imports=library_imports(code))


def library_imports(code: str) -> tuple[str, ...]:
    """The known libraries' modules that the code seems to import. A wrong guess only costs time."""
    # What is imported after the notebook sets a variable must see that variable.
    code = _SETS_VARIABLES.split(code, maxsplit=1)[0]
    found: set[str] = set()
    for package, names in _IMPORT.findall(code):
        for words in filter(None, map(str.split, names.strip("()").split(","))):
            found |= {package, f"{package}.{words[0]}"} if package else {words[0]}
    return tuple(sorted(name for name in found if name.partition(".")[0] in LIBRARIES))


def own_modules(*folders: Path) -> set[str]:
    """The top-level modules in these folders, which go before any installed library."""
    names = set()
    for folder in filter(Path.is_dir, folders):
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.endswith(".py") or (
                    entry.is_dir() and os.access(f"{entry.path}/__init__.py", 0)
                ):
                    names.add(entry.name.removesuffix(".py"))
    return names - {"adgtk_nb"}
