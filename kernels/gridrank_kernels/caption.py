"""Corpus chrF and BLEU from sacrebleu, and mean ROUGE-L as rouge-score defines it."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gridrank_kernels import Floats, Indices, Subsets
from gridrank_kernels.subsets import Tally, means, totals

_WORD = re.compile("[a-z0-9]+")


def tally(references: Sequence[Sequence[str]], captions: Sequence[str]) -> Tally:
    """Each caption's n-gram counts and ROUGE-L, against its one or more references."""
    pairs = list(zip(references, captions, strict=True))
    counts = {key: _counts(scorer, pairs) for key, scorer in _scorers().items()}
    rouge = [max(_rouge_l(reference, c) for reference in texts) for texts, c in pairs]
    return counts | {"rouge_l": np.array(rouge, dtype=np.float64)}


def metrics(tally: Tally, subsets: Subsets, keys: Sequence[str]) -> dict[str, Floats]:
    def corpus_score(key: str) -> Floats:
        sums = totals(tally[key], subsets).astype(np.int64).tolist()
        scores = [_scorers()[key]._compute_score_from_stats(row).score for row in sums]
        # Rounding takes a perfect BLEU just over 100, which a suite's range would refuse.
        return np.where(subsets.any(axis=1), np.minimum(scores, 100.0), np.nan)

    return {k: means(tally[k], subsets) if k == "rouge_l" else corpus_score(k) for k in keys}


def _counts(scorer: Any, pairs: list[tuple[Sequence[str], str]]) -> Indices:
    # A corpus score is a function of summed counts. sacrebleu's own resampling tests are built
    # on this and `_compute_score_from_stats`: nothing public gives chrF's counts.
    rows = [scorer._extract_corpus_statistics([c], [[r] for r in texts])[0] for texts, c in pairs]
    return np.array(rows, dtype=np.int64)


@functools.cache
def _scorers() -> dict[str, Any]:
    from sacrebleu.metrics import BLEU, CHRF

    return {"chrf": CHRF(), "bleu": BLEU(force=True)}


def _rouge_l(reference: str, caption: str) -> float:
    wanted, written = _WORD.findall(reference.lower()), _WORD.findall(caption.lower())
    return 2 * _common_subsequence(wanted, written) / max(1, len(wanted) + len(written))


def _common_subsequence(first: list[str], second: list[str]) -> int:
    """The length of the longest one. A row of the usual table is held as the bits of an integer."""
    positions: dict[str, int] = {}
    for position, word in enumerate(first):
        positions[word] = positions.get(word, 0) | 1 << position
    full = row = (1 << len(first)) - 1
    for word in second:
        matched = row & positions.get(word, 0)
        row = ((row + matched) | (row - matched)) & full
    return len(first) - row.bit_count()
