"""Writing files whole or not at all."""

import json
import os
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="milliseconds")


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves no half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp")
    try:
        # A model can answer with half a surrogate pair; its escape is also valid JSON.
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))
        os.replace(draft, path)  # noqa: PTH105
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    write_text(path, json.dumps(data, ensure_ascii=False, allow_nan=False, indent=1) + "\n")
