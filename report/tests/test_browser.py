import shutil

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")


@pytest.fixture
def visit():
    """Opens a page, and fails the test on a console message or a request for anything else."""
    complaints = []
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)

        def go(path):
            own = (path.as_uri(), "data:")
            page.on("request", lambda r: r.url.startswith(own) or complaints.append(r.url))
            page.goto(path.as_uri())
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert widths
            assert all(widths)
            return page

        yield go
        browser.close()
    assert complaints == []


def column(page, number):
    return page.locator(f"#cases tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_the_table_filters_and_sorts(gpuxfer, machine, record, visit, tmp_path):
    machine("healthy/pcie_4")
    record("before.json")
    machine("healthy/pcie_4", gpus={"2": {"width": 8}})
    record("after.json")
    results = gpuxfer("report", "before.json", "after.json", "-o", "page.html").json["results"]
    page = visit(tmp_path / "page.html")
    assert len(column(page, 1)) == len(results)
    assert column(page, 9)[0].startswith("slower")

    page.fill("#filter", "H2D_pinned gpu2")
    wanted = [r for r in results if (r["mode"], r["dst"]) == ("h2d_pinned", "gpu2")]
    assert column(page, 2) == ["host → gpu2"] * len(wanted)
    assert page.inner_text("#shown").startswith(f"{len(wanted)} of")

    page.click("th >> text=Size")
    rising = column(page, 3)
    assert (rising[0], rising[-1][-3:]) == ("4 KiB", "MiB")
    page.click("th >> text=Time")
    page.click("th >> text=Time")
    assert column(page, 3) == rising[::-1]

    page.fill("#filter", "(no such case")
    assert column(page, 1) == []


def test_the_trend_page_opens(gpuxfer, record, visit, tmp_path):
    for night in range(2):
        record(f"runs/{night}.json")
    gpuxfer("trend", "runs", "-o", "page.html")
    assert "2 runs" in visit(tmp_path / "page.html").inner_text("h1")
