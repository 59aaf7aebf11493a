import json
import shutil

import numpy as np
import pytest

import gridrank
from gridrank.api.record import record_scores
from gridrank.report.html import as_html
from gridrank.store.schema import Select
from report_support import HOSTILE, boards_of, classify, record, suite_document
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


@pytest.fixture(scope="session")
def recipes(tmp_path_factory):
    """Groups with draws: of three seeds, of two and a twin, of one, and a model without a seed."""
    folder, rng = tmp_path_factory.mktemp("recipes"), np.random.default_rng(0)
    ids, classes = np.arange(96), list("abcdefg")
    truth = [{"scene_id": i, "label": classes[i % 7]} for i in ids.tolist()]
    (folder / "truth.jsonl").write_text("\n".join(map(json.dumps, truth)))
    # Hail has too few samples for an interval.
    weather = ["day"] * 48 + ["fog"] * 44 + ["hail"] * 4
    (folder / "m.csv").write_text("key,weather\n" + "\n".join(map("{},{}".format, ids, weather)))
    hard, columns = rng.random(len(ids)), [f"p_{name}" for name in classes]
    skills = {"wide": [0.95, 0.9, 0.93], "narrow": [0.4, 0.45], "solo": [0.7], "plain": [0.6]}
    for recipe, by_seed in skills.items():
        for seed, skill in enumerate(by_seed):
            wrong = hard + rng.normal(0, 0.1, len(ids)) > skill
            rows = np.eye(7)[(ids + wrong) % 7].tolist()
            named = (dict(zip(columns, row, strict=True)) for row in rows)
            lines = (json.dumps({"scene_id": i} | row) for i, row in enumerate(named))
            name = "plain" if recipe == "plain" else f"{recipe}-{seed}"
            (folder / f"{name}.jsonl").write_text("\n".join(lines))
    shutil.copy(folder / "narrow-1.jsonl", folder / "narrow-2.jsonl")
    suite = {"task": "classification", "ground_truth": "truth.jsonl", "manifest": "m.csv"}
    suite |= {"condition_axis": "weather", "options": {"classes": classes}}
    suite["predictions"] = ["{recipe}-{seed}.jsonl", "plain.jsonl"]
    grid = {"store": "store", "settle_seconds": 0, "replicates": "seed", "suites": {"roads": suite}}
    (folder / "grid.yaml").write_text(json.dumps(grid))
    gridrank.run(folder / "grid.yaml")
    return folder / "store"


@pytest.fixture(scope="module")
def browser():
    need("playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest.fixture(scope="module")
def tab(browser):
    """Shared, since starting one takes longer than most tests do."""
    return browser.new_page(permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def open_report(tab, tmp_path):
    """Opens boards as a file. Any console message, error or request fails the test."""
    addresses, problems = [], []
    listeners = {
        "console": lambda message: problems.append(message.text),
        "pageerror": lambda error: problems.append(error.stack),
        "request": lambda r: r.url.startswith(addresses[-1]) or problems.append(r.url),
    }

    def open_(boards, place="", writeups=None, width=1280, scheme="light"):
        path = tmp_path / f"report-{len(addresses)}.html"
        path.write_text(as_html(boards, writeups), encoding="utf-8")
        addresses.append(path.as_uri())
        tab.set_viewport_size({"width": width, "height": 720})
        tab.emulate_media(media="screen", color_scheme=scheme)
        tab.goto(f"{addresses[-1]}#{place}")
        return tab

    tab.set_default_timeout(20_000)
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


# For each recipe and seed: the score on `val` at steps 1, 2 and 3, then the chosen step's on
# `test`, in clean, fog and snow. Seed 2 of `wide` has none for snow, so it is not ranked there.
_RUNS = {
    ("narrow", 0): ([0.1, 0.3, 0.2], [0.8, 0.2, 0.4]),
    ("narrow", 1): ([0.1, 0.2, 0.4], [0.8, 0.3, 0.5]),
    ("narrow", 2): ([0.1, 0.4, 0.3], [0.8, 0.7, 0.3]),
    ("wide", 0): ([0.2, 0.4, 0.6], [0.9, 0.7, 0.5]),
    ("wide", 1): ([0.3, 0.7, 0.6], [0.9, 0.9, 0.7]),
    ("wide", 2): ([0.4, 0.4, 0.9], [0.9, 0.8]),
}


@pytest.fixture(scope="session")
def seeded_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeded")
    rows = {"val": [], "test": []}
    for (recipe, seed), (by_step, tested) in _RUNS.items():
        for step, score in enumerate(by_step, 1):
            model = f"{recipe[0]}{seed}-{step},{recipe},{seed},{step}"
            rows["val"].append(f"{model},all,10,{score}")
            if score == max(by_step):
                named = zip(["clean", "fog", "snow"], tested, strict=False)
                rows["test"] += [f"{model},{name},10,{value}" for name, value in named]
    test = suite_document("test", ["fog", "snow"], baseline="clean")
    test["protocol"]["metrics"][0]["range"] = {"min": 0, "max": 1}
    for suite in (suite_document("val", ["all"]), test):
        head = "model,recipe,seed,step,condition,sample_count,ap"
        (scores := folder / "scores.csv").write_text("\n".join([head, *rows[suite["slug"]]]))
        (pinned := folder / "suite.json").write_text(json.dumps(suite))
        record_scores(scores, str(pinned), folder / "store", tags=["recipe", "seed", "step"])
    return folder / "store"


@pytest.fixture
def seeded(seeded_store):
    """The boards `test` and `val` of two recipes x three seeds x three steps."""
    study = {"select": Select("val", ["step"]), "replicates": ["seed"], "reference": "narrow"}
    return boards_of(seeded_store, study=study)
