import os
import shutil
import subprocess

import pytest
from support import write

from adgtk_nb.scenario import workspace
from adgtk_nb.store.archives import pack_folder


def listing(folder):
    return {
        path.relative_to(folder).as_posix(): (
            path.readlink() if path.is_symlink() else (path.read_bytes(), os.access(path, os.X_OK))
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def test_a_workspace_is_a_writable_copy_of_the_tasks_with_the_inputs_linked(inside, bug):
    task = bug(inside.root)
    given = task.folder / "workspace"
    (given / "sums.py").chmod(0o444)
    (given / "out").mkdir()
    (given / "alias.py").symlink_to("sums.py")
    write(inside.root, "datasets/shared.txt", "shared")
    (given / "shared.txt").symlink_to("../../../shared.txt")
    write(inside.root, "data/words.txt", "words")
    here = inside(task=task, inputs=("data/words.txt",)).workspace
    assert sorted(path.name for path in here.iterdir()) == [
        "alias.py",
        "data",
        "out",
        "shared.txt",
        "sums.py",
    ]
    assert (here / "sums.py").stat().st_mode & 0o200
    assert (here / "alias.py").resolve() == here / "sums.py"
    assert [(here / name).read_text() for name in ("shared.txt", "data/words.txt")] == ["shared", "words"]
    assert workspace.store_changes(inside.spec) == []
    assert not list(inside.folder.iterdir()), "nothing has changed"


def test_every_kind_of_change_is_in_the_diff_and_can_be_restored(inside, bug, tmp_path):
    task = bug(inside.root)
    for name in ("gone.txt", "run.sh", "was-a-file", "was-a-folder/a.txt"):
        write(task.folder / "workspace", name, "old\n")
    here = inside(task=task).workspace
    outside = write(tmp_path, "outside.txt", "private")
    for name in ("gone.txt", "was-a-file"):
        (here / name).unlink()
    shutil.rmtree(here / "was-a-folder")
    for name, text in {"was-a-folder": "x", "was-a-file/b.txt": "y", "empty": "", "sums.py": "é\r\n"}.items():
        write(here, name, text)
    (here / "image.png").write_bytes(b"\x89PNG\0\xff")
    (here / "link").symlink_to(outside)
    (here / "run.sh").chmod(0o755)

    deleted = workspace.store_changes(inside.spec)
    assert deleted == ["gone.txt", "was-a-file", "was-a-folder/a.txt"]
    diff = (inside.folder / "workspace.diff").read_text(encoding="utf-8")
    for part in (
        "--- a/gone.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n",
        "Files /dev/null and b/image.png differ",
        f"+link to {outside}",
        "Files a/run.sh and b/run.sh differ",
        "Files /dev/null and b/empty differ",
    ):
        assert part in diff
    assert "private" not in diff

    left = listing(here)
    workspace.restore_changes(inside().workspace, pack_folder(inside.folder / "changes"), deleted)
    assert listing(here) == left


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_can_apply_a_diff_of_text_files(inside, bug):
    here = inside(task=bug(inside.root)).workspace
    (here / "sums.py").write_bytes(b"a\rb\x0c\r\nno end")
    write(here, "new/file.txt", "new\n")
    workspace.store_changes(inside.spec)
    left = listing(here)
    subprocess.run(["git", "apply", inside.folder / "workspace.diff"], cwd=inside().workspace, check=True)
    assert listing(here) == left


def test_a_secret_that_the_agent_wrote_is_not_kept(inside, monkeypatch):
    monkeypatch.setenv("KEY", "hunter22")
    write(inside(secrets=("KEY",)).workspace, ".env", "KEY=hunter22\n")
    workspace.store_changes(inside.spec)
    assert (inside.folder / "changes/.env").read_text() == "KEY=[secret KEY]\n"
    assert "hunter22" not in (inside.folder / "workspace.diff").read_text()


def test_nothing_is_written_through_a_link_that_the_agent_left(inside, tmp_path):
    kept = write(tmp_path, "elsewhere/a.txt", "kept")
    new = write(tmp_path, "new.txt", "new")
    (inside.workspace / "folder").symlink_to(kept.parent)
    (inside.workspace / "a.txt").symlink_to(kept)
    workspace.overlay({"a.txt": new, "folder/a.txt": new}, inside.workspace)
    assert (kept.read_text(), (inside.workspace / "folder/a.txt").read_text()) == ("kept", "new")
