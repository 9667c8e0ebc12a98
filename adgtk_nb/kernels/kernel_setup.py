"""Giving a started kernel its variables, working directory, import path and seed.

The kernel gets this file's text, since it may belong to an environment without this package.
"""

import importlib.machinery
import importlib.util
import os
import random
import sys


class SeedOnImport:
    """Seeds a library when it is imported, so that a run that never imports it does not pay."""

    def __init__(self, seed_functions: dict, seed: int) -> None:
        self.seed_functions, self.seed = seed_functions, seed

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self.seed_functions:
            return None
        function = self.seed_functions.pop(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.seed_functions[name] = function  # this may be only a lookup, with the import still to come
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_seed(module):  # type: ignore[no-untyped-def]
                load(module)
                if module.__name__ == name and hasattr(module, function):
                    getattr(module, function)(self.seed)

            spec.loader.exec_module = load_and_seed  # type: ignore[method-assign]
        return spec


def _add_to_path(import_root: str) -> None:
    """The workspace and then the root go after the standard library, but before PYTHONPATH's folders."""
    given = {os.path.normpath(folder) for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep)}
    given.discard(import_root)  # named there, it stays ahead of the standard library too
    leading = sys.path[: sys.path.index("")] if "" in sys.path else []
    ahead = [folder for folder in leading if folder not in given]
    sys.path[:] = dict.fromkeys([*ahead, "", import_root, *sys.path])


def set_up(workspace: str, import_root: str, environment: dict, seed: "int | None") -> None:
    from IPython import get_ipython

    for name in os.environ.pop("ADGTK_PRELOADED", "").split():
        own = importlib.machinery.PathFinder.find_spec(name, [workspace, import_root])
        if own and own.origin:  # the notebook then gets a cold kernel
            raise ImportError(f"the fork server imported another {name} than the project's")
    os.environ.update(environment)
    os.chdir(workspace)
    shell = get_ipython()
    if shell:
        shell.user_ns["_dh"][:] = [type(shell.user_ns["_dh"][0])(workspace)]  # for %cd
    _add_to_path(import_root)

    # With no seed, forked kernels must still not share their parent's generators.
    number = int.from_bytes(os.urandom(4), "big") if seed is None else seed % 2**32
    random.seed(seed)
    seed_functions = {}
    for name, function in {"numpy.random": "seed", "torch": "manual_seed"}.items():
        if name in sys.modules:
            getattr(sys.modules[name], function)(number)
        elif seed is not None:
            seed_functions[name] = function
    if seed_functions:
        sys.meta_path.insert(0, SeedOnImport(seed_functions, number))  # type: ignore[arg-type]
