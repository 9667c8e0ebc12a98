"""Takes the widgets' screenshots again, in a real JupyterLab, from the `spelling` example.

Run with `python docs/images/retake_widgets.py`. It needs the extra `dev` and Chromium.
"""

import re
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from adgtk_nb.cli.starter import copy_examples

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))
from jupyterlab_driver import jupyterlab  # noqa: E402

# The same letters on every machine that has the usual fonts.
FONT = ":root { --jp-ui-font-family: 'Liberation Sans', Arial, sans-serif !important; }"
SHARP = {"height": 1400, "scale": 2}


def take(notebook, name):
    notebook.page.add_style_tag(content=FONT)
    notebook.page.evaluate("document.activeElement.blur()")
    notebook.page.mouse.move(0, 0)
    notebook.widget.screenshot(path=HERE / f"{name}.png")


def main():
    with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as home:
        copy_examples(Path(root))
        with jupyterlab(root, Path(home)) as lab:
            start = "execution = lab.start('spelling', workers=2)\nRunMonitor(execution)"
            with lab.notebook(start, **SHARP) as nb:
                expect(nb.widget.locator(".adg-tile b").first).to_have_text(re.compile("^[5-7].$"))
                take(nb, "monitor")
                expect(nb.widget.locator(".adg-title")).to_contain_text("done")
            with lab.notebook("Composer(lab, 'spelling')", **SHARP) as nb:
                nb.button("Vary", nb.field("prefer")).click()
                nb.field("max_edits").locator("input").fill("1, 2, 3")
                expect(nb.widget.locator(".adg-tile b").last).to_have_text("288")
                expect(nb.widget.locator(".adg-stale")).to_have_count(0)
                take(nb, "composer")
            with lab.notebook("RunBrowser(lab, 'spelling')", **SHARP) as nb:
                nb.control("Variant").select_option("max_edits=2, swaps=off")
                nb.control("Compare with").select_option("max_edits=2, swaps=on")
                direction = nb.control("Verdict").locator("option", has_text="fails where the other passes")
                nb.control("Verdict").select_option(direction.inner_text())
                nb.widget.locator(".adg-row", has_text="taht").click()
                expect(nb.widget.locator(".adg-run")).to_contain_text(["task taht", "task taht"])
                take(nb, "browser")
            with lab.notebook("StudyBuilder(lab)", **SHARP) as nb:
                nb.control("Name").fill("typos")
                nb.button("Save").click()
                expect(nb.widget).to_contain_text("Saved as")
                take(nb, "study-builder")
            with lab.notebook("Labeller(lab, 'spelling', tasks=20)", **SHARP) as nb:
                nb.button("Pass").click()
                expect(nb.widget).to_contain_text("1 of")
                take(nb, "labeller")


if __name__ == "__main__":
    main()
