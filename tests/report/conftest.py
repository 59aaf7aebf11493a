import shutil

import pytest

from gridrank.report.html import as_html
from report_support import HOSTILE, classify, record, suite_document
from support import need, unavailable

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def weather(tmp_path_factory):
    """A real run with error bars. Accuracy is 0.933, 0.900, 0.667 and 0.500, in this order."""
    mistakes = {
        "a/epoch_10": (0, 1, 3),
        "b/epoch_10": (4, 1, 1),
        "a/epoch_2": (0, 2, 18),
        "b/epoch_2": (10, 11, 9),
    }
    folder = tmp_path_factory.mktemp("weather")
    return classify(folder, mistakes, ["day", "fog", "night"], ["cat", "dog"], ["east", "west"])


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    """Every model, condition, class and axis value has a name that means something somewhere."""
    mistakes = {name: [n + 1] * len(HOSTILE) for n, name in enumerate(HOSTILE)}
    folder = tmp_path_factory.mktemp("hostile")
    return classify(folder, mistakes, HOSTILE, HOSTILE, HOSTILE, note=HOSTILE[0])


@pytest.fixture(scope="session")
def errors(tmp_path_factory):
    """Recorded errors, where lower is better, with a baseline, severities and an unranked model."""
    suite = suite_document(
        "errors", ["fog", "snow"], "err", "min", baseline="clean", heldOut=["hail"]
    )
    scores = {
        "steady": {"clean": 1, "fog": [1, 3], "snow": [2, 4], "hail": 9},
        "brittle": {"clean": 0.5, "fog": [6, 10], "snow": [1, 2]},
        "partial": {"clean": 1, "fog": [1, 2]},
    }
    return record(tmp_path_factory.mktemp("errors"), suite, scores)


@pytest.fixture(scope="module")
def browser():
    need("playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens boards as a file. Any console message, error or request fails the test."""
    contexts, problems = [], []

    def open_(boards, place="", **options):
        path = tmp_path / f"report-{len(contexts)}.html"
        path.write_text(as_html(boards), encoding="utf-8")
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("request", lambda r: r.url.startswith(path.as_uri()) or problems.append(r.url))
        page.goto(f"{path.as_uri()}#{place}")
        return page

    yield open_
    for context in contexts:
        context.close()
    assert problems == []
