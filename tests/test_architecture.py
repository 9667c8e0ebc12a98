import ast
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import adgtk_nb

PACKAGE = Path(adgtk_nb.__file__).parent
LAYERS = [
    *("atomic_files", "errors", "formatting", "markup", "redaction"),
    *(
        "blueprint.schema",
        "gateway",
        "datasets",
        "components",
        "blueprint",
        "store",
        "kernels",
        "scenario",
        "stats",
    ),
    *("running", "studies", "definition_files", "launch", "project"),
    *("widgets", "cli", "__main__"),
]


def layer_of(parts):
    """The models and the files of `blueprint/` lie below datasets and components, and planning above."""
    return "blueprint.schema" if parts[0] == "blueprint" and parts[1] in ("schema", "files") else parts[0]


def imported_layers(file):
    package = ".".join(file.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{home}.{name}" for name in names]
        yield from (layer_of(name.split(".")[1:]) for name in names if name.startswith("adgtk_nb."))


def test_imports_point_only_towards_the_lower_layers():
    wrong = []
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = LAYERS.index(layer_of(file.relative_to(PACKAGE).with_suffix("").parts))
        wrong += [(file, layer) for layer in imported_layers(file) if layer not in LAYERS[: own + 1]]
    assert wrong == []


def test_kernels_know_nothing_of_experiments():
    imported = {layer for file in (PACKAGE / "kernels").glob("*.py") for layer in imported_layers(file)}
    assert imported <= {"atomic_files", "errors", "formatting", "redaction", "kernels"}


def private_attributes(file):
    """Those that the file reads on objects other than its own."""
    allowed = {"_dom_classes", "_repr_html_"}  # public in Jupyter's libraries
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if not isinstance(node, ast.Attribute) or ast.unparse(node.value) in ("self", "super()"):
            continue
        if node.attr.startswith("_") and not node.attr.endswith("__") and node.attr not in allowed:
            yield ast.unparse(node)


def test_widgets_and_commands_use_no_private_attributes():
    files = [*PACKAGE.glob("widgets/**/*.py"), *PACKAGE.glob("cli/**/*.py")]
    assert [(file.name, name) for file in files for name in private_attributes(file)] == []


def test_no_file_name_occurs_twice():
    names = Counter(file.name for file in PACKAGE.rglob("*.py") if not file.name.startswith("__"))
    assert [name for name, times in names.items() if times > 1] == []


def test_a_scenarios_imports_load_nothing_heavy():
    code = "from adgtk_nb import current_run, RunResult, MetricTracker; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"ipywidgets", "scipy", "statsmodels", "torch", "pandas", "matplotlib", "openai"}.isdisjoint(
        loaded
    )
