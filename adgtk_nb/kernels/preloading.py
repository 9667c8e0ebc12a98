"""Which libraries a fork server may import for a notebook."""

import functools
import json
import re

# Importing these opens no device and leaves no thread that a child would wait for.
LIBRARIES = frozenset(
    {
        "anthropic",
        "matplotlib",
        "numpy",
        "openai",
        "pandas",
        "PIL",
        "pyarrow",
        "pydantic",
        "requests",
        "scipy",
    }
    | {"seaborn", "sklearn", "statsmodels", "torch", "yaml"}
)

_IMPORT = re.compile(
    r"(?:^|;)[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*\)|[\w., \t]+)", re.MULTILINE
)
_SETS_VARIABLES = re.compile(
    r"environ\[[^\n]*\]\s*=(?!=)|environ\.(?:setdefault|update|pop)|%(?:set_)?env|dotenv"
)


@functools.lru_cache(16)
def library_imports(source: str) -> tuple[str, ...]:
    """The known libraries' modules that the notebook seems to import. A wrong guess only costs time."""
    cells = json.loads(source.removeprefix("\ufeff")).get("cells", [])
    code = "\n".join("".join(cell.get("source", "")) for cell in cells if cell.get("cell_type") == "code")
    # What is imported after the notebook sets a variable must see that variable.
    code = _SETS_VARIABLES.split(code, maxsplit=1)[0]
    found: set[str] = set()
    for package, names in _IMPORT.findall(code):
        for words in filter(None, map(str.split, names.strip("()").split(","))):
            found |= {package, f"{package}.{words[0]}"} if package else {words[0]}
    return tuple(sorted(name for name in found if name.partition(".")[0] in LIBRARIES))
