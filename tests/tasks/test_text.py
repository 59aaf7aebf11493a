"""The qa and caption families."""

import itertools

import numpy as np
import pytest
import sacrebleu

from family_cases import make_case, near, score_table, scores, some_subsets
from gridrank.errors import InputError


@pytest.mark.parametrize(
    ("references", "answer", "f1", "exact"),
    [
        (["The Drone!"], " a drone", 1, 1),
        (["red drone over town"], "drone town bridge", 2 * 2 / (4 + 3), 0),
        (["no", "two small drones"], "two drones", 2 * 2 / (3 + 2), 0),
        (["go go stop"], "go go go", 2 * 2 / (3 + 3), 0),
        (["drone red"], "red drone", 1, 0),
        (["theatre"], "atre", 0, 0),
        (["yes"], "", 0, 0),
        ([""], "", 1, 1),
    ],
)
def test_answers_by_hand(tmp_path, references, answer, f1, exact):
    found = score_table(tmp_path, "qa", {"answers": [references]}, {"text": [answer]})
    assert found == near({"token_f1": f1, "exact_match": exact})


def test_answers_are_averaged_over_a_subset(tmp_path):
    truth = {"answer": ["yes", "red drone", "4"]}
    found = score_table(tmp_path, "qa", truth, {"answer": ["Yes.", "red", "5"]})
    assert found == near({"token_f1": (1 + 2 / 3 + 0) / 3, "exact_match": 1 / 3})


def test_captions_agree_with_sacrebleu_and_rouge_score_on_subsets(tmp_path):
    from rouge_score.rouge_scorer import RougeScorer

    case = make_case("caption", tmp_path, count=120)
    task, subsets = case.open(), some_subsets(120)
    references = task.truth["caption"].to_pylist()
    case.outputs["s0"] = {"text": ""}
    case.outputs["s1"] = {"text": " ".join(references[1] * 30)}
    subsets[3] = np.arange(120) == 5
    found = scores(task, case.write(tmp_path / "b.parquet"), subsets)
    rouge = RougeScorer(["rougeL"])
    for row, subset in enumerate(subsets):
        subset_references = list(itertools.compress(references, subset))
        captions = [case.outputs[i]["text"] for i in itertools.compress(task.ids, subset)]
        streams = list(itertools.zip_longest(*subset_references))
        best = [
            rouge.score_multi(*pair)["rougeL"]
            for pair in zip(subset_references, captions, strict=True)
        ]
        assert {key: values[row] for key, values in found.items()} == near(
            {
                "chrf": sacrebleu.corpus_chrf(captions, streams).score,
                "bleu": sacrebleu.corpus_bleu(captions, streams).score,
                "rouge_l": np.mean([score.fmeasure for score in best]),
            }
        )


def test_a_perfect_caption_stays_within_the_range(tmp_path):
    rows = {"caption": ["a drone hovers over the town"]}
    assert score_table(tmp_path, "caption", rows, rows) == {"chrf": 100, "bleu": 100, "rouge_l": 1}


def test_a_runaway_text_is_refused(tmp_path):
    with pytest.raises(InputError, match="'s0000': text has 1,000,001 characters"):
        score_table(tmp_path, "caption", {"caption": ["a"]}, {"text": ["a" * 1_000_001]})


def test_an_empty_reference_caption_is_refused(tmp_path):
    with pytest.raises(InputError, match="'s0001': a caption is empty"):
        score_table(tmp_path, "caption", {"caption": ["a", " "]}, {"text": ["a", "b"]})
