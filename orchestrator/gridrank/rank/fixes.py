"""What to do about each reason for which a model is not ranked."""

from collections.abc import Iterable

from gridrank.suites.verdict import Reason

_RUN_AGAIN = "Run this model's grid again"

FIXES = {
    "not-evaluated": (
        "It is queued or running, or its run ended early: see `gridrank status`, or run the grid "
        "again."
    ),
    "none-chosen": (
        "Mend its run's failures on the suite that chooses, and run the grid again, "
        "with race=null if a race has stopped the whole run."
    ),
    "outraced": "Nothing is wrong. To rank it, run the grid with race=null.",
    "race-reopened": (
        "Its stop in a race no longer stands. Run its grid again, "
        "or if the checkpoint is gone, `gridrank withdraw` it."
    ),
    "evaluation-failed": "Mend the cause and run the grid again, or `gridrank withdraw` it.",
    "missing-condition": "Give predictions or scores for this condition.",
    "missing-metric": "Give a finite value for this metric, or the bundle column that it needs.",
    "missing-overall": "Give this metric's overall value, or samples on which it is defined.",
    "missing-sample-count": "Give the number of samples scored in this condition.",
    "results-not-an-object": "Give `results` as an object with a member for each condition.",
    "no-checkpoint": "Say which checkpoint was evaluated.",
    "no-suite": "Say which suite was evaluated.",
    "data-mismatch": "Use the samples that the suite pins, or pin a new version of it.",
    "protocol-mismatch": "Use the labels and protocol that the suite pins, or pin a new version.",
    "evaluator-mismatch": "Score with the evaluator that the suite pins, or pin a new version.",
    "evaluator-unsupported": "Upgrade the evaluator to the suite's minVersion, and score again.",
    "class-mismatch": "Score and ignore exactly the classes that the suite lists.",
    "metric-out-of-range": "Check the unit: a percentage may stand where a fraction belongs.",
    "sample-count-mismatch": "Score every sample of this condition exactly once.",
    "images-differ": f"{_RUN_AGAIN}: the images or transforms have changed since.",
    "labels-differ": f"{_RUN_AGAIN}: the labels have changed since.",
    "samples-differ": f"{_RUN_AGAIN}: the conditions have other samples now.",
    "kernel-differs": f"{_RUN_AGAIN}: the scoring code or its options have changed since.",
    "resampling-differs": f"{_RUN_AGAIN} with the same `resamples` as the others.",
}


def fixes_for(reasons: Iterable[Reason]) -> str:
    return " ".join(dict.fromkeys(FIXES[reason.code] for reason in reasons))
