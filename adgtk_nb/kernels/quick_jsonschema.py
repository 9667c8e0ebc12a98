"""Importing this before nbformat saves nine tenths of the time that nbformat takes to import.

nbformat imports jsonschema, which imports rfc3987_syntax (JupyterLab installs it), which builds dozens
of parsers for a format that notebooks do not use. Here jsonschema gets a stand-in that imports the real
module only when such a format is checked.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

SLOW_MODULE = "rfc3987_syntax"

if SLOW_MODULE not in sys.modules and find_spec(SLOW_MODULE):
    stand_in = sys.modules[SLOW_MODULE] = ModuleType(SLOW_MODULE)
    vars(stand_in)["is_valid_syntax"] = lambda *given: import_module(SLOW_MODULE).is_valid_syntax(*given)
    try:
        import_module("jsonschema")
    finally:
        del sys.modules[SLOW_MODULE]
