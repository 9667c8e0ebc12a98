"""A real JupyterLab on loopback, and a Chromium page that works it as a user would."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120_000  # milliseconds; only a failing test waits that long
_READY = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
_OPENING = "from adgtk_nb import *\nlab = Project()\n"
# Root may write to a read-only file, and a user may not.
_IS_ROOT = sys.platform == "linux" and os.geteuid() == 0
_AS_A_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if _IS_ROOT else []
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
}


@contextmanager
def jupyterlab(root, home):
    """Serves the project at `root`. Jupyter's own files go in `home`."""
    for plugin, values in _SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    folders = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES")
    env = os.environ | {f"{name}_DIR": str(home / name.lower()) for name in folders}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "IPYTHONDIR": str(home / "ipython")}
    env["JUPYTER_TOKEN"] = secrets.token_hex(16)
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={root}"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    with (home / "log").open("w") as log:
        command = [*_AS_A_USER, sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, env=env, cwd=root, stdout=log, stderr=log)
    try:
        with sync_playwright() as playwright:
            path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
            assert path, "install Chromium, or name it in the variable CHROMIUM"
            browser = playwright.chromium.launch(executable_path=path)
            expect.set_options(timeout=PATIENCE)
            yield Lab(root, browser, _address(server, home), env["JUPYTER_TOKEN"])
    finally:
        server.terminate()
        server.wait()


def _address(server, home):
    file = home / "jupyter_runtime" / f"jpserver-{server.pid}.json"
    for _ in range(PATIENCE // 100):
        if file.exists() and (text := file.read_text()).rstrip().endswith("}"):
            return f"http://127.0.0.1:{json.loads(text)['port']}"
        if server.poll() is not None:
            break
        time.sleep(0.1)
    raise AssertionError((home / "log").read_text())


class Lab:
    def __init__(self, root, browser, address, token):
        self.root, self._browser, self._address, self._token = Path(root), browser, address, token

    @contextmanager
    def notebook(self, *cells, theme="light", width=1000, height=1100, scale=1):
        """A new notebook in `notebooks/`, whose first cell has been run."""
        name = f"try-{secrets.token_hex(3)}"
        sources = [_OPENING + cells[0], *cells[1:]]
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        (self.root / "notebooks").mkdir(exist_ok=True)
        nbformat.write(notebook, self.root / "notebooks" / f"{name}.ipynb")
        size = {"width": width, "height": height}
        context = self._browser.new_context(viewport=size, color_scheme=theme, device_scale_factor=scale)
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        try:
            page.goto(
                f"{self._address}/lab/workspaces/{name}/tree/notebooks/{name}.ipynb?token={self._token}"
            )
            page.wait_for_function(_READY)
            page.locator("#jupyterlab-splash").wait_for(state="detached")
            page.evaluate("jupyterapp.shell.collapseLeft()")
            opened = Notebook(page)
            opened.run(0)
            page.locator(".adg, [data-mime-type='application/vnd.jupyter.stderr']").first.wait_for()
            assert page.locator(".adg").count(), page.locator(".jp-OutputArea").first.inner_text()
            yield opened
        finally:
            page.evaluate("window.jupyterapp?.serviceManager.sessions.shutdownAll()")
            context.close()


class Notebook:
    def __init__(self, page):
        self.page = page
        self.widget = page.locator(".adg").first

    def run(self, index):
        """Run a cell, and give its output."""
        cell = self.page.locator(".jp-Notebook .jp-Cell").nth(index)
        cell.locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        return cell.locator(".jp-Cell-outputArea")

    def follow(self, link, within=None):
        """Click a link to a notebook, and give its panel once its kernel is ready."""
        before = self.page.evaluate("jupyterapp.shell.currentWidget.id")
        (within or self.page).get_by_text(link).first.click()
        self.page.wait_for_function("id => jupyterapp.shell.currentWidget.id != id", arg=before)
        self.page.wait_for_function(_READY)
        return self.page.locator("#" + self.page.evaluate("jupyterapp.shell.currentWidget.id"))

    def field(self, label):
        return self.widget.locator(f".adg-field:has(> .adg-label :text-is('{label}'))")

    def control(self, label, within=None):
        holder = (within or self.widget).locator(f".adg-labelled:has(> .adg-label :text-is('{label}'))")
        return holder.locator("select:visible, input:visible")

    def button(self, name, within=None):
        return (within or self.widget).get_by_role("button", name=name)

    def overflowing(self, widget):
        """The visible parts that reach beyond the widget's right edge, and are not in a scrolling table."""
        return widget.evaluate(
            """widget => {
                const edge = Math.min(widget.getBoundingClientRect().right, innerWidth) + 1;
                return [widget, ...widget.querySelectorAll('*')]
                    .filter(it => it.getBoundingClientRect().right > edge && !it.closest('table, .adg-cell'))
                    .map(it => it.className);
            }"""
        )
