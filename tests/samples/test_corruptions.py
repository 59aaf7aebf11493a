"""Transformed conditions: the common corruptions, and users' own."""

import hashlib
import importlib.metadata
import shutil
import sys
from statistics import mean

import numpy as np
import pytest
from PIL import Image

import gridrank
from gridrank.samples.corruptions import CORRUPT, corrupt
from gridrank.samples.views import Transform, View
from gridrank.usercode.modules import find_code
from predict_support import board, seen, spy_grid, take_calls
from support import ROOT, need
from support import gridrank as command

pytestmark = pytest.mark.long

OWN = """\
import random

import numpy as np


def darken(image, rng, severity):
    return np.clip(image.astype(int) - severity, 0, 255).astype(np.uint8)


def invert(image, rng):
    return 255 - image


def speckle(image, rng):
    image[0, 0] = rng.integers(256), np.random.randint(256), random.randrange(256)
    return image


def shrink(image, rng):
    return image[::2]
"""


def own_grid(folder, **transforms):
    (folder / "own.py").write_text(OWN)
    return spy_grid(folder, suite={"transforms": transforms})


def test_the_shipped_suite_gives_the_same_pixels_on_any_worker_and_in_any_order(tmp_path):
    need("imagecorruptions")
    from imagecorruptions import get_corruption_names

    shutil.copytree(ROOT / "configs" / "corruptions", tmp_path / "corruptions")
    grid = spy_grid(tmp_path, 1, defaults=["corruptions/common@suites.shades", "_self_"])
    gridrank.run(grid)
    first = seen(take_calls(tmp_path))
    assert len(first) == 2 * (1 + 19 * 5)
    assert len(set(first)) > 180  # on so small an image, a few severities coincide

    result = board(tmp_path / "results")
    roles = {condition["name"]: condition["role"] for condition in result["suite"]["conditions"]}
    assert roles.pop("clean") == "baseline"
    assert sorted(roles) == sorted(get_corruption_names("all"))
    assert {n for n, role in roles.items() if role == "counted"} == {*get_corruption_names()}
    (entry,) = result["entries"]
    assert all(list(entry["severities"][name]) == [*"12345"] for name in roles)
    counted = mean(entry["conditions"][name] for name in get_corruption_names())
    assert entry["summary"]["mPC"] == pytest.approx(counted)

    backwards = ",".join(reversed(get_corruption_names("all")))
    other = ["store=other", "executor.workers=2", "shard_size=1"]
    gridrank.run(grid, [*other, f"suites.shades.corruptions=[{backwards}]"])
    assert seen(take_calls(tmp_path)) == first


def test_a_corruption_is_the_reference_packages_and_its_noise_differs_by_sample(tmp_path):
    need("imagecorruptions")
    from imagecorruptions import corrupt

    def apply(name, image, sample):
        transform = Transform(CORRUPT, {"name": name}, find_code({}, tmp_path))
        return View(name, transform, 3).apply(image, sample)

    image = np.random.default_rng(0).integers(0, 256, (32, 48, 3), dtype=np.uint8)
    expected = corrupt(image, corruption_name="contrast", severity=3)
    assert np.array_equal(apply("contrast", image, "a"), expected)
    for name in ("gaussian_noise", "impulse_noise", "fog"):
        assert not np.array_equal(apply(name, image, "a"), apply(name, image, "b"))
    with pytest.raises(gridrank.InputError, match="Sample 'tiny': it is 48x20"):
        apply("fog", image[:20], "tiny")


def test_own_transforms_give_clean_mpc_and_rpc_with_the_severities_visible(tmp_path):
    darken = {"_target_": "own.darken", "severities": [10, 100]}
    done = command("run", own_grid(tmp_path, dusk=darken, negative={"_target_": "own.invert"}))
    (entry,) = board(tmp_path / "results")["entries"]
    # The levels are 60 and 180, and the spy parts them at 120.
    assert entry["severities"] == {"dusk": {"10": 1, "100": 0.5}}
    assert entry["conditions"] == {"clean": 1, "dusk": 0.75, "negative": 0}
    assert entry["summary"]["baseline"] == {"condition": "clean", "value": 1}
    assert (entry["summary"]["mPC"], entry["summary"]["rPC"]) == (0.375, 0.375)
    assert entry["summary"]["worst"]["condition"] == "negative"
    assert all(word in done.stdout for word in ("clean", "mPC", "rPC"))
    inverted = 255 - np.asarray(Image.open(tmp_path / "images" / "dark" / "0.png"))
    assert ("dark/0.png", hashlib.sha256(inverted).hexdigest()) in seen(take_calls(tmp_path))


def test_every_generator_is_seeded_for_an_own_transform_and_an_edit_predicts_it_again(tmp_path):
    grid = own_grid(tmp_path, dust={"_target_": "own.speckle"})
    gridrank.run(grid)
    first = seen(take_calls(tmp_path))
    (tmp_path / "own.py").write_text(OWN + "# edited\n")
    gridrank.run(grid, ["shard_size=1"])
    again = seen(take_calls(tmp_path))
    assert (len(set(first)), len(again)) == (12, 6)  # the clean predictions are kept
    assert set(again) < set(first)


@pytest.mark.parametrize(
    ("transform", "code", "said"),
    [
        ({"_target_": "own.shrink"}, 1, "sample 'dark/0.png' into uint8 (18, 40, 3)"),
        ({"_target_": "own.darken", "severty": 1}, 2, "Did you mean 'severity'?"),
    ],
)
def test_a_faulty_transform_is_explained(tmp_path, transform, code, said):
    assert said in command("run", own_grid(tmp_path, odd=transform), code=code).stderr


def test_a_transform_never_passes_over_a_sample_that_is_no_image(tmp_path):
    grid = own_grid(tmp_path, negative={"_target_": "own.invert"})
    (tmp_path / "blind.py").write_text(
        "def Blind(checkpoint, device):\n"
        "    return lambda samples: [{'logits': [0, 0]}] * len(samples)\n"
    )
    np.save(tmp_path / "images" / "dark" / "signal.npy", [1])
    done = command("run", grid, "predictor._target_=blind.Blind", code=1)
    assert "(sample 'dark/signal.npy'): not a readable image" in done.stderr


def test_two_views_never_share_a_name_and_so_their_predictions(tmp_path):
    dusk, negative = {"_target_": "own.darken", "severities": [1]}, {"_target_": "own.invert"}
    grid = own_grid(tmp_path, dusk=dusk, **{"dusk-1": negative})
    assert "'dusk' and 'dusk-1'" in command("run", grid, code=2).stderr
    grid.write_text(grid.read_text().replace("dusk-1", "negative"))
    gridrank.run(grid)
    (entry,) = board(tmp_path / "results")["entries"]
    assert entry["conditions"] == {"clean": 1, "dusk": 1, "negative": 0}


def test_an_opencv_that_cannot_load_names_the_build_that_can(tmp_path, monkeypatch):
    need("imagecorruptions")
    problem = "libGL.so.1: cannot open shared object file"
    (tmp_path / "cv2.py").write_text(f"raise ImportError({problem!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cv2", raising=False)
    with pytest.raises(gridrank.InputError) as raised:
        corrupt(np.zeros((32, 32, 3), np.uint8), np.random.default_rng(0), "fog", 1)
    assert problem in str(raised.value)
    version = importlib.metadata.version("opencv-python")
    assert str(raised.value).endswith(f"--no-deps opencv-python-headless=={version}")
