"""The angular, beam and vector families."""

import logging
import math

import numpy as np
import pytest
from sklearn import metrics as reference

from family_cases import make_case, near, score_table, scores, some_subsets
from gridrank.bundles.contract import rows_from_outputs
from gridrank.errors import InputError, PredictionSchemaError


def test_angles_wrap_around(tmp_path):
    truth, predicted = {"azimuth_deg": [359, -170, 0, 10]}, {"azimuth_deg": [1.0, 170, 180, 730]}
    assert score_table(tmp_path, "angular", truth, predicted) == near(
        {
            "mean_error_deg": (2 + 20 + 180 + 0) / 4,
            "median_error_deg": 11,
            "rmse_deg": math.sqrt((4 + 400 + 32400) / 4),
        }
    )


def test_great_circle_error_by_hand(tmp_path):
    # Over the pole, at the pole, along the equator, and an exact hit.
    truth = {"azimuth_deg": [0, 0, 350, 33], "elevation_deg": [80, 90, 0, 12]}
    predicted = {"azimuth_deg": [180.0, 123, 20, 33], "elevation_deg": [80.0, 90, 0, 12]}
    found = score_table(tmp_path, "angular", truth, predicted)
    assert found["great_circle_error_deg"] == near((20 + 0 + 30 + 0) / 4)


def test_great_circle_error_needs_elevation_on_both_sides(tmp_path):
    flat, raised = {"azimuth_deg": [40.0]}, {"azimuth_deg": [50.0], "elevation_deg": [5.0]}
    for truth, predicted in ((flat, raised), (raised, flat)):
        found = score_table(tmp_path, "angular", truth, predicted)
        assert found == {"mean_error_deg": 10, "median_error_deg": 10, "rmse_deg": 10}


def test_angular_subsets_agree_with_independent_formulas(tmp_path):
    case = make_case("angular", tmp_path)
    task, subsets = case.open(), some_subsets(23)
    found = scores(task, case.write(tmp_path / "b.parquet"), subsets)
    true = np.radians([task.truth["elevation_deg"], task.truth["azimuth_deg"]]).T
    predicted = [
        [case.outputs[i]["elevation_deg"], case.outputs[i]["azimuth_deg"]] for i in task.ids
    ]
    predicted = np.radians(np.float32(predicted).astype(float))
    turn = np.degrees(np.abs(np.angle(np.exp(1j * (predicted - true)[:, 1]))))
    arc = np.degrees(reference.pairwise.haversine_distances(true, predicted).diagonal())
    assert found["mean_error_deg"] == near([turn[s].mean() for s in subsets])
    assert found["median_error_deg"] == near([np.median(turn[s]) for s in subsets])
    assert found["rmse_deg"] == near([np.sqrt(np.mean(turn[s] ** 2)) for s in subsets])
    assert found["great_circle_error_deg"] == near([arc[s].mean() for s in subsets])


def test_radians_get_a_hint_and_are_not_converted(tmp_path, caplog):
    with caplog.at_level(logging.WARNING, "gridrank"):
        found = score_table(tmp_path, "angular", {"azimuth_deg": [172]}, {"azimuth_deg": [3.0]})
    assert found["mean_error_deg"] == 169
    assert "radians" in caplog.text


def test_a_zenith_angle_is_no_elevation(tmp_path):
    truth = {"azimuth_deg": [0, 0], "elevation_deg": [45, 135]}
    with pytest.raises(InputError, match="'s0001': elevation_deg is outside"):
        score_table(tmp_path, "angular", truth, truth)


def test_beam_ranks_by_hand(tmp_path):
    ranked = [[7, 1], [0, 1, 7], [0, 1, 2, 3, 7], [0, 1, 2, 3, 4, 7], [0]]
    assert score_table(tmp_path, "beam", {"beam": [7] * 5}, {"beam_rank": ranked}) == near(
        {
            "top1_accuracy": 1 / 5,
            "top3_accuracy": 2 / 5,
            "top5_accuracy": 3 / 5,
            "mean_reciprocal_rank": (1 + 1 / 3 + 1 / 5 + 1 / 6 + 0) / 5,
        }
    )


def test_beam_subsets_agree_with_scikit_learn(tmp_path):
    rng = np.random.default_rng(0)
    case = make_case("beam", tmp_path)
    task, subsets, power = case.open(), some_subsets(23), rng.random((23, 8))
    case.outputs.update(
        {i: {"beam_rank": np.argsort(-p)} for i, p in zip(task.ids, power, strict=True)}
    )
    found, best = (
        scores(task, case.write(tmp_path / "b.parquet"), subsets),
        np.array(task.truth["beam"]),
    )
    for row, s in enumerate(subsets):
        for k in (1, 3, 5):
            expected = reference.top_k_accuracy_score(best[s], power[s], k=k, labels=range(8))
            assert found[f"top{k}_accuracy"][row] == near(expected)
        expected = reference.label_ranking_average_precision_score(np.eye(8)[best[s]], power[s])
        assert found["mean_reciprocal_rank"][row] == near(expected)


@pytest.mark.parametrize("spelling", ["top{}", "top_{}", "beam_{}", "beam_rank_{}"])
@pytest.mark.parametrize("first", [0, 1])
def test_top_k_columns_are_a_ranked_list(tmp_path, spelling, first):
    columns = {spelling.format(first + place): [place, 20 - place] for place in range(11)[::-1]}
    found = score_table(tmp_path, "beam", {"best_beam": [1, 10]}, columns)
    assert found["mean_reciprocal_rank"] == near((1 / 2 + 1 / 11) / 2)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"beam_rank": [[0], [3, 1, 3]]}, "'s0001': beam_rank repeats the beam 3"),
        ({"beam_rank": [[0], []]}, "'s0001': beam_rank is empty"),
        ({"beam_rank": [[0], [1, -1]]}, "'s0001': beam_rank holds -1"),
        ({"beam_rank": [[0], [8]]}, "'s0001': beam_rank holds 8.*from 0 to 7"),
        ({"beam_rank": [[0.0], [0.5]]}, "cannot be read as"),
        ({"beam_rank": [[0], [None]]}, "'s0001': beam_rank holds a null"),
        ({"beam_rank": [0, 1]}, "beam_rank"),
        ({"top1": [0, None]}, "'s0001': beam_rank holds a null"),
        ({"top1": [0, 1], "top3": [1, 2]}, "skip or repeat a place"),
    ],
)
def test_a_wrong_ranking_is_refused(tmp_path, columns, message):
    with pytest.raises(PredictionSchemaError, match=message):
        score_table(tmp_path, "beam", {"beam": [0, 1]}, columns, beams=8)


def test_a_true_beam_must_be_in_the_codebook(tmp_path):
    with pytest.raises(InputError, match="'s0000': beam is not in the codebook"):
        score_table(tmp_path, "beam", {"beam": [8]}, {"beam_rank": [[0]]}, beams=8)


def test_real_vectors_by_hand(tmp_path):
    truth, predicted = {"vector": [[3, 4], [1, 0], [2, 0]]}, {"vector": [[6.0, 8], [1, 1], [0, 0]]}
    found = score_table(tmp_path, "vector", truth, predicted)
    assert found == near({"nmse_db": 0, "squared_cosine_similarity": (1 + 0.5 + 0) / 3})


def test_a_turn_of_phase_keeps_complex_vectors_similar(tmp_path):
    truth, predicted = {"csi": [[[1, 0], [0, 2]]]}, {"csi": [[0.0, 1, -2, 0]]}  # the truth times i
    found = score_table(tmp_path, "vector", truth, predicted, complex=True, shape=[2])
    assert found == near({"nmse_db": 10 * math.log10(2), "squared_cosine_similarity": 1})
    assert score_table(tmp_path, "vector", truth, predicted)["squared_cosine_similarity"] == 0


def test_a_perfect_vector_has_a_finite_score(tmp_path):
    rows = {"vector": [[0.5, 2.0]]}
    assert score_table(tmp_path, "vector", rows, rows)["nmse_db"] == near(-300)


def test_complex_subsets_agree_with_complex_arithmetic(tmp_path):
    case = make_case("vector", tmp_path)
    task, subsets = case.open(), some_subsets(23)
    true = np.array(task.truth["vector"].to_pylist()).view(complex)
    predicted = np.array([case.outputs[i]["vector"] for i in task.ids], np.float32).view(
        np.complex64
    )
    case.outputs.update({i: {"vector": row} for i, row in zip(task.ids, predicted, strict=True)})
    found, predicted = (
        scores(task, case.write(tmp_path / "b.parquet"), subsets),
        predicted.astype(complex),
    )
    norm = np.linalg.norm
    nmse = (norm(predicted - true, axis=1) / norm(true, axis=1)) ** 2
    cosine = np.array(
        [abs(np.vdot(t, g)) / norm(t) / norm(g) for t, g in zip(true, predicted, strict=True)]
    )
    assert found["nmse_db"] == near([10 * np.log10(nmse[s].mean()) for s in subsets])
    assert found["squared_cosine_similarity"] == near([np.mean(cosine[s] ** 2) for s in subsets])


@pytest.mark.parametrize(
    ("vectors", "options", "message"),
    [
        ([[1, 2], [1, 2], [1]], {}, "'s0002': vector has 1 numbers, and most rows have 2"),
        ([[1, 2]], {"shape": [2], "complex": True}, "the option shape gives 4"),
        ([[1, 2, 3]], {"complex": True}, "odd width"),
        ([[1, 2], [0, 0]], {}, "'s0001': vector is zero"),
    ],
)
def test_wrong_true_vectors_are_refused(tmp_path, vectors, options, message):
    with pytest.raises(InputError, match=message):
        score_table(tmp_path, "vector", {"vector": vectors}, {"vector": vectors}, **options)


def test_a_complex_output_needs_a_complex_suite(tmp_path):
    task = make_case("vector", tmp_path)._replace(options={}).open()
    with pytest.raises(PredictionSchemaError, match="complex: true"):
        rows_from_outputs(task, np.array([0]), [{"vector": np.ones(3, complex)}], "the predictor")
