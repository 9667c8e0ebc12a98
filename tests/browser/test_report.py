"""The report's page in a real browser, with no network."""

import itertools
import shutil

import pytest
from recorded import Results

from adgtk_nb import Project

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.browser

SMALLEST_LABEL = 8  # points, in any plot


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    results = Results(tmp_path_factory.mktemp("report"))
    for task, size in itertools.product(range(24), (7, 14, 72)):
        results.add(
            task=f"t{task}",
            factors={"model": f"some-organisation/A-Long-Model-Name-{size}B-Instruct-q4", "tone": "plain"},
            passed=task < size,
            output="x" * 300,
            task_category=["algebra", "geometry"][task % 2],
            run_metrics={"total_tokens": size + task},
        )
    return Project(results.root).report("exp")


@pytest.mark.parametrize("width", [390, 1280])
def test_every_figure_is_in_view_and_every_plot_legible(page, width):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        tab = browser.new_context(offline=True, viewport={"width": width, "height": 844}).new_page()
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        edges = tab.locator("td, p, li, img").evaluate_all(
            "all => all.map(it => it.getBoundingClientRect().right)"
        )
        scales = tab.evaluate("[...document.images].map(it => it.width / it.naturalWidth)")
        headline = tab.locator(".finding strong").bounding_box()
        assert tab.locator("td[data-title='p']").nth(1).is_visible()
        browser.close()
    assert max(edges) <= width and headline["y"] + headline["height"] < 400
    pixels = [SMALLEST_LABEL / 72 * 200 * scale for scale in scales]  # plots have 200 dots per inch
    assert len(pixels) == 4 and min(pixels) >= 8.5
    assert all(url.startswith(("file:", "data:")) for url in requests)
