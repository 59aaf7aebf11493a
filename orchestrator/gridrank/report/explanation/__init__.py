"""An explanation in words, tables and pictures."""

from gridrank.explanations.explanation import Explanation
from gridrank.report.explanation.sentences import sentences
from gridrank.report.explanation.tables import tables
from gridrank.report.explanation.words import Words
from gridrank.report.writeup import Writeup


def write_up(explanation: Explanation, most_samples: int) -> Writeup:
    """Without its pictures."""
    words = Words(explanation)
    return Writeup(
        words.title, sentences(explanation, words), tables(explanation, words, most_samples)
    )
