"""What holds for every family."""

import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from family_cases import FAMILIES, make_case, some_subsets, tally_of
from gridrank.bundles.parquet import read_bundle
from gridrank.errors import InputError
from gridrank.tasks.registry import family_class, family_name, open_task

LOWER_IS_BETTER = {"log_loss", "brier", "ece", "nmse_db"}


@pytest.fixture(scope="module", params=FAMILIES)
def scored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    case = make_case(request.param, folder, count=41)
    task = case.open()
    return task, case.write(folder / "b.parquet"), [metric.key for metric in task.metric_list]


def bits(values):
    return {key: by_subset.tobytes() for key, by_subset in values.items()}


def test_a_subsets_score_ignores_the_other_subsets_and_the_threads(scored):
    task, bundle, keys = scored
    tally, subsets = tally_of(task, bundle), some_subsets(41, 70)
    together = task.metrics(tally, np.asfortranarray(subsets), keys)
    with threadpool_limits(1):
        for rows in (slice(0, 1), slice(33, 34), slice(5, 8), slice(None, None, -1)):
            alone = task.metrics(tally, subsets[rows], keys)
            assert bits(alone) == bits(
                {key: by_subset[rows] for key, by_subset in together.items()}
            )


def test_batch_order_and_omitted_samples_change_no_bit(scored):
    task, bundle, keys = scored
    subsets = some_subsets(41)
    subsets[:, 7] = False
    batches = read_bundle(bundle, task, np.arange(41))
    rows = [
        (samples[i : i + 1], table.slice(i, 1))
        for samples, table in batches
        for i in range(len(samples))
    ]
    partial = task.tally(row for row in reversed(rows) if row[0][0] != 7)
    whole = tally_of(task, bundle)
    assert bits(task.metrics(partial, subsets, keys)) == bits(task.metrics(whole, subsets, keys))


def test_only_the_keys_asked_for_come_back_and_no_samples_is_undefined(scored):
    task, bundle, keys = scored
    tally = tally_of(task, bundle)
    for key in keys:
        found = task.metrics(tally, np.zeros((2, 41), bool), [key])
        assert list(found) == [key]
        assert np.isnan(found[key]).tolist() == [True, True]


def test_metrics_declare_their_direction_and_keep_to_their_range(scored):
    task, bundle, keys = scored
    found = task.metrics(tally_of(task, bundle), some_subsets(41, 20), keys)
    for metric in task.metric_list:
        is_error = metric.key in LOWER_IS_BETTER or metric.key.endswith("_deg")
        assert metric.direction == ("min" if is_error else "max")
        low, high = metric.range or (-1e9, 1e9)
        assert low <= found[metric.key].min() <= found[metric.key].max() <= high


def test_opening_a_task_imports_nothing_slow(tmp_path):
    cases = [make_case(name, tmp_path, count=2) for name in FAMILIES]
    calls = [f"open_task({c.name!r}, Path({str(c.ground_truth)!r}), {c.options})" for c in cases]
    lines = ["import sys", "from pathlib import Path", "from gridrank.tasks.registry import *"]
    lines += [*calls, "print(sorted({'numba', 'sacrebleu', 'scipy'} & set(sys.modules)))"]
    assert subprocess.check_output([sys.executable, "-c", "\n".join(lines)], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("task_id", "family"),
    [
        ("E-LOC-AOA", "angular"),
        ("E-LOC-LOS", "classification"),
        ("E-ID-DRONE", "classification"),
        ("E-ID-FP", "classification"),
        ("E-ID-AMC", "classification"),
        ("E-CH-BEAM", "beam"),
        ("E-CH-CSI", "vector"),
        ("E-S2T-CAP", "caption"),
        ("E-S2T-QA", "qa"),
    ],
)
def test_emma_ids_resolve(task_id, family):
    assert family_name(task_id) == family_name(task_id.replace("-", "_")) == family
    assert family_class(task_id).__name__.lower() == family


def test_an_unknown_task_gets_a_suggestion(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'semantic'"):
        open_task("semantics", tmp_path)
