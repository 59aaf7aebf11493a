"""Token F1 and exact match of short answers, as SQuAD defines them."""

import re
import string
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridrank_kernels.subsets import Tally

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def tally(references: Sequence[Sequence[str]], answers: Sequence[str]) -> Tally:
    """Each answer is scored against the best of its one or more references."""
    f1, exact = [], []
    for accepted, answer in zip(references, answers, strict=True):
        answered, wanted = _tokens(answer), [_tokens(text) for text in accepted]
        f1.append(max(_token_f1(tokens, answered) for tokens in wanted))
        exact.append(answered in wanted)
    return {"token_f1": np.array(f1, np.float64), "exact_match": np.array(exact, np.bool_)}


def _tokens(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def _token_f1(wanted: list[str], answered: list[str]) -> float:
    if wanted == answered:  # also when both are empty: the question has no answer
        return 1.0
    return 2 * (Counter(wanted) & Counter(answered)).total() / (len(wanted) + len(answered))
