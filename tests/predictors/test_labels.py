"""Mapping a model's labels to a suite's classes."""

import pytest

from gridrank import InputError
from gridrank.predictors.labels import match_labels
from support import need


def match(names, classes, labels=None):
    classes = classes if isinstance(classes, dict) else {name: name for name in classes}
    return match_labels(dict(enumerate(names)), classes, labels)


def test_names_match_whatever_their_case_spacing_and_synonyms(caplog):
    names = ["N/A", "Traffic_Light", "teddy, teddy bear", "pottedplant", "sofa", "zebra"]
    classes = {"10": "traffic light", "88": "Teddy-Bear", "64": "potted plant", "63": "couch"}
    assert match(names, classes) == {1: "10", 2: "88", 3: "64", 4: "63"}
    assert not caplog.messages


def test_the_closer_name_wins():
    names = ["Cardigan, Cardigan Welsh corgi", "cardigan", "maillot", "maillot, tank suit"]
    assert match(names, ["cardigan", "maillot"]) == {1: "cardigan", 2: "maillot"}
    assert match(names, names[::-1]) == dict(enumerate(names))


def test_a_name_that_two_labels_have_needs_a_choice():
    names = ["crane", "stork", "crane"]
    with pytest.raises(InputError, match=r"may be the model's \(0, 'crane'\), \(2, 'crane'\)"):
        match(names, ["crane", "stork"])
    assert match(names, ["crane", "stork"], {"2": "crane"}) == {1: "stork", 2: "crane"}
    assert match(names, dict(zip("012", names, strict=True))) == {0: "0", 1: "1", 2: "2"}


def test_a_table_merges_and_drops_and_leaves_the_rest_to_names():
    names = ["car", "Truck", "bus", "person", "rider"]
    table = {"truck": "car", "2": 3, "rider": None}
    classes = {"3": "car", "1": "person", "9": "rider"}
    assert match(names, classes, table) == {0: "3", 1: "3", 2: "3", 3: "1"}


def test_a_list_renames_the_labels():
    assert match(["LABEL_0", "LABEL_1"], ["cat", "dog"], ["dog", "cat"]) == {0: "dog", 1: "cat"}


def test_classes_that_the_model_lacks_are_warned_of(caplog):
    assert match(["cat"], ["cat", "okapi"]) == {0: "cat"}
    assert "never predicts 'okapi'" in caplog.text


def test_no_match_at_all_shows_both_sides():
    with pytest.raises(InputError, match=r"labels \('LABEL_0'\).*classes \('cat'\)"):
        match(["LABEL_0"], ["cat"])


def test_slips_in_the_table_are_named(caplog):
    with pytest.raises(InputError, match=r"no label 'truk'\. Did you mean 'truck'"):
        match(["truck"], ["car"], {"truk": "car"})
    assert match(["truck", "car"], ["car"], {"truck": "cra"}) == {1: "car"}
    assert "no class 'cra'" in caplog.text


def test_a_suite_may_name_its_classes_by_number():
    assert match(["cat", "dog", "cow"], ["0", "2"]) == {0: "0", 2: "2"}
    assert match(["7", "3"], ["3", "7"]) == {0: "7", 1: "3"}


def test_a_suite_may_name_imagenet_classes_by_wordnet_id():
    need("timm")
    names = ["tench, Tinca tinca", *(f"class {n}" for n in range(1, 1000))]
    assert match(names, ["n01443537", "n02391049"]) == {1: "n01443537", 340: "n02391049"}


def test_a_suite_without_categories_takes_the_numbers_as_ids():
    assert match(["thing", "other"], {}, {"thing": 5}) == {0: "5", 1: "1"}
