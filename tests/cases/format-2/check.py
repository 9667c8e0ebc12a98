import os
import runpy

assert runpy.run_path("double.py")["double"](2) == 4
assert os.path.exists("notes.txt") and not os.path.exists("stale.txt")
