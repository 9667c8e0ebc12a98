from pathlib import Path

Path("double.py").write_text("def double(number):\n    return 2 * number\n")
Path("notes.txt").write_text("Multiplied by two.\n")
Path("stale.txt").unlink()
print("Fixed.")
