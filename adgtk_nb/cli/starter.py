"""A new project, copied from the examples."""

from pathlib import Path

from ..blueprint.schema.digests import files_in
from ..errors import AdgtkError

# The wheel has a copy of each; see `force-include` in pyproject.toml.
FOLDERS = ("blueprints", "components", "datasets", "notebooks", "registry", "runtimes", "schemas", "studies")


def copy_examples(target: Path) -> None:
    """It may go into a folder that has files already, and overwrites none."""
    package = Path(__file__).parents[1]
    source = package / "examples" if (package / "examples").is_dir() else package.parent
    files = {f"{top}/{name}": path for top in FOLDERS for name, path in files_in(source / top).items()}
    files["bootstrap.py"] = source / "bootstrap.py"
    contents = {target / name: path.read_bytes() for name, path in files.items()}
    for path, data in contents.items():
        if path.exists() and path.read_bytes() != data:
            raise AdgtkError(f"{path} would be overwritten, so nothing was written; choose another folder")
    for path, data in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
