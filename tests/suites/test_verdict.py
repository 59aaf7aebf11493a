import msgspec
import pytest

from gridrank.suites.digests import protocol_digest
from gridrank.suites.format import parse_suite
from gridrank.suites.versions import at_least
from gridrank.suites.visin import VisinScores, judge_sent
from suites_support import body, suite

PROTOCOL = parse_suite(suite(), "suite").protocol
EVIDENCE = {
    "data": {"kind": "external", "manifestSha256": "A" * 64},
    "protocolDigest": protocol_digest(PROTOCOL),
    "evaluator": {"package": "road-eval", "version": "1.10"},
}


def verdict(document, options=None, **protocol):
    parsed = parse_suite(suite(**protocol), "suite").protocol
    return judge_sent(parsed, msgspec.convert(document, VisinScores), **options or {})


def sent(**evidence):
    return body(evidence=EVIDENCE | evidence)


@pytest.mark.parametrize(
    ("document", "text"),
    [
        (sent(), "eligible"),
        (body(day=0, night=1), "eligible"),
        (body(status="failed"), "incomplete: evaluation-failed"),
        (sent(data={"kind": "hf"}), "incompatible: data-mismatch(kind)"),
        (
            sent(data={"kind": "external", "manifestSha256": "b" * 64}),
            "incompatible: data-mismatch(manifestSha256)",
        ),
        (sent(protocolDigest="b" * 64), "incompatible: protocol-mismatch"),
        (sent(evaluator={"package": "x", "version": "9"}), "incompatible: evaluator-mismatch(x)"),
        (
            sent(evaluator={"package": "road-eval", "version": "1.2rc1"}),
            "incompatible: evaluator-unsupported(road-eval 1.2rc1 < 1.2)",
        ),
        (sent(classes={"scored": [], "ignored": ["sky"]}), "incompatible: class-mismatch(ignored)"),
        (sent(protocolDigest="b" * 64) | {"results": []}, "incomplete: results-not-an-object"),
        (
            body(results={"day": body()["results"]["day"], "night": {}}),
            "incomplete: missing-condition(night)",
        ),
        (
            body(day=None, night=True),
            "incomplete: missing-metric(day/ap), missing-metric(night/ap)",
        ),
        (
            body(day="0.5", night=25),
            "incompatible: metric-out-of-range(night/ap), missing-metric(day/ap)",
        ),
        (
            body(sampleCounts={"night": 9}),
            "incompatible: sample-count-mismatch(night), missing-sample-count(day)",
        ),
    ],
)
def test_each_check_gives_its_reason_in_order(document, text):
    assert str(verdict(document)) == text


def test_without_a_suite_or_a_checkpoint():
    exploratory = judge_sent(None, VisinScores())
    assert (str(exploratory), exploratory.evidence) == ("exploratory: no-suite", "none")
    assert str(verdict(body(), {"identified": False})) == "incomplete: no-checkpoint"


def test_scored_classes_are_those_listed_less_those_ignored():
    listed = {"classes": [{"id": "car"}, {"id": "sky"}], "ignoredClasses": ["sky"]}
    right = body(evidence={"classes": {"scored": ["car"], "ignored": ["sky"]}})
    wrong = body(evidence={"classes": {"scored": ["car", "sky"], "ignored": ["sky"]}})
    assert str(verdict(right, **listed)) == "eligible"
    assert str(verdict(wrong, **listed)) == "incompatible: class-mismatch(scored)"


def test_evidence_is_a_label():
    assert verdict(sent()).evidence == verdict(sent(protocolDigest="b" * 64)).evidence == "observed"
    bare = verdict(body())
    assert bare.evidence == "reported"
    assert [w.code for w in bare.warnings] == [
        f"no-{k}-evidence" for k in ("data", "protocol", "evaluator")
    ]
    attested = verdict(sent(protocolDigest="b" * 64), {"attested": True})
    assert (attested.state, attested.evidence) == ("eligible", "attested")


def test_the_three_aggregations():
    assert verdict(body()).overall == {"ap": 0.375, "err": 2}
    assert verdict(body(), aggregation="sample-weighted-mean").overall == {"ap": 0.4375, "err": 1.5}
    claimed = body()
    claimed["results"]["overall"] = {"ap": 0.45, "err": 2}
    assert verdict(claimed, aggregation="pooled").overall == {"ap": 0.45, "err": 2}
    assert str(verdict(claimed).warnings[-1]) == "submitted-overall-differs(ap)"
    assert verdict(claimed).overall["ap"] == 0.375
    claimed["results"]["overall"] = {"ap": 45}
    expected = "incompatible: metric-out-of-range(overall/ap), missing-overall(err)"
    assert str(verdict(claimed, aggregation="pooled")) == expected


@pytest.mark.parametrize(
    ("version", "minimum", "enough"),
    [
        ("1.10", "1.9", True),
        ("v1.2.0", "1.2", True),
        ("1.2+cpu", "1.2", True),
        ("1.2.post1", "1.2", True),
        ("1.2", "1.2.post1", True),
        ("1.2.DEV3", "1.2", False),
        ("1.2a1", "1.2rc9", True),
        ("1.2-beta", "1.1.9", True),
        ("1.2build", "1.2", True),
        ("latest", "0", False),
        ("2", "new", False),
    ],
)
def test_versions(version, minimum, enough):
    assert at_least(version, minimum) is enough
