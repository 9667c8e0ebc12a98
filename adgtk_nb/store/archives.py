"""Files as bytes, for the way between machines."""

import io
import tarfile
from collections.abc import Iterable
from pathlib import Path


def pack(root: Path, paths: Iterable[Path], *, follow_links: bool = False) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=follow_links) as archive:
        for path in paths:
            archive.add(path, path.relative_to(root).as_posix())
    return buffer.getvalue()


def pack_folder(folder: Path) -> bytes:
    return pack(folder, sorted(folder.iterdir()) if folder.is_dir() else [])


def unpack(data: bytes, root: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        # We packed it ourselves. Python before 3.11.4 has no filters, and ignores this.
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(root)
