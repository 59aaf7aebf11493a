"""The report explains the leading models, as far as that is cheap or asked for."""

import shutil

import pytest

import gridrank
from gridrank import InputError
from gridrank.api.fan_in import fan_in
from gridrank.rank.ranking import rank_store
from gridrank.report.explanation import leaders
from gridrank.store.folder import Store


@pytest.fixture
def store(study, tmp_path):
    """A copy, in which no run has explained anything."""
    shutil.copytree(study.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("cache"))
    return tmp_path / "copy/results"


def explained_in(page, store):
    """For each model from the best down, whether the page has what `explain` says of it."""
    labels = [entry["label"] for entry in gridrank.leaderboard(store).to_dict()["entries"]]
    said = [gridrank.explain(label, store=store).sentences[:3] for label in labels]
    return [all(sentence.encode() in page for sentence in each) for each in said]


@pytest.mark.long
def test_a_run_explains_three_models_and_later_pages_need_no_bundles(study, tmp_path):
    page = (study.store / "leaderboards/report.html").read_bytes()
    assert explained_in(page, study.store) == [True] * 3 + [False] * 2
    shutil.copytree(study.store, tmp_path / "bare", ignore=shutil.ignore_patterns("bundles"))
    fan_in(tmp_path / "bare")
    later = (tmp_path / "bare/leaderboards/report.html").read_bytes()
    assert explained_in(later, study.store) == [True] * 3 + [False] * 2


def test_large_predictions_are_explained_after_a_long_run_or_on_request(store, monkeypatch):
    (board,) = rank_store(Store(store))
    size = sum(bundle.size for bundle in board.entries[0].evaluation.bundles.values())
    monkeypatch.setattr(leaders, "_BYTES_PER_BOARD", size - 100)
    monkeypatch.setattr(leaders, "_BYTES_PER_SECOND_RUN", 1)
    for seconds, expected in (99, 0), (100, 1):
        chosen = leaders.Leaders([board])
        chosen.explain_cheaply(["weather@1"], seconds)
        assert len(chosen.writeups()) == expected
    ranked = gridrank.leaderboard(store)
    assert not any(explained_in(ranked.render("html"), store))
    assert explained_in(ranked.render("html", explain=4), store) == [True] * 4 + [False]


def test_pictures_are_only_there_on_request(study):
    ranked = gridrank.leaderboard(study.store)
    assert b'"panels"' not in ranked.render("html", explain=1)
    assert ranked.render("html", explain=1, pictures=True).count(b'"panels"') == 4 * 4
    assert not any(explained_in(ranked.render("html", explain=0), study.store))


def test_a_changed_ground_truth_fails_only_a_page_that_asks_for_explanations(store):
    truth = store.parent / "truth.json"
    truth.write_text(truth.read_text().replace('"iscrowd": 0', '"iscrowd": 1', 1))
    ranked = gridrank.leaderboard(store)
    assert b"Most of the loss" not in ranked.render("html")
    with pytest.raises(InputError, match="has changed since it was scored"):
        ranked.render("html", explain=1)


@pytest.mark.parametrize(
    ("metric", "format", "options", "advice"),
    [
        (None, "csv", {"explain": 0}, "It is for html"),
        (None, "html", {"explain": -1}, "0 or more"),
        (None, "html", {"explain": 0, "pictures": True}, "at least one model"),
        ("ap50", "html", {"explain": 1}, "Leave out `metric`"),
    ],
)
def test_explanations_that_cannot_be_given_are_refused(study, metric, format, options, advice):
    with pytest.raises(InputError, match=advice):
        gridrank.leaderboard(study.store, metric=metric).render(format, **options)
