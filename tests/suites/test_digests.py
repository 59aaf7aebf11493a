import base64
import json

import pytest

from gridrank import InputError
from gridrank.suites.digests import manifest_digest, protocol_digest
from gridrank.suites.format import parse_reference, parse_suite
from suites_support import save, suite
from support import gridrank


@pytest.fixture
def vectors(shared):
    return json.loads((shared / "vectors/suites.json").read_text())


def test_protocol_digests_match_the_vectors(vectors):
    cases = vectors["protocolDigest"]["cases"]
    digests = [
        protocol_digest(parse_suite(suite() | {"protocol": c["protocol"]}, "x").protocol)
        for c in cases
    ]
    assert digests == [case["expect"] for case in cases]


@pytest.mark.long
def test_manifest_digests_match_the_vectors(vectors, tmp_path):
    for case in vectors["manifest"]["cases"]:
        arguments = []
        for n, file in enumerate(case["files"]):
            (tmp_path / f"{n}.txt").write_bytes(base64.b64decode(file["base64"]))
            arguments.append(f"{file['condition']}={tmp_path}/{n}.txt")
        if "bom" in case["name"] or case["name"] == "utf16":  # read as their owner meant them
            assert "Visin's digest" in gridrank("suites", "manifest", *arguments).stderr
        elif "error" in case["expect"]:
            gridrank("suites", "manifest", *arguments, code=2)
        else:
            assert json.loads(gridrank("suites", "manifest", *arguments).stdout) == case["expect"]


@pytest.mark.long
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_split_list_from_windows_has_the_clean_digest(tmp_path, encoding):
    (tmp_path / "day.txt").write_bytes("é.png\r\n\r\n a.png \r\n".encode(encoding))
    printed = json.loads(gridrank("suites", "manifest", f"day={tmp_path}/day.txt").stdout)
    assert printed["manifestSha256"] == manifest_digest({"day": ["a.png", "é.png"]})


def test_references_match_the_vectors(vectors):
    for case in vectors["suiteRef"]["cases"]:
        if "error" in case["expect"]:
            with pytest.raises(InputError):
                parse_reference(case["text"])
        else:
            slug, version = parse_reference(case["text"])
            assert {"slug": slug, "version": str(version or "latest")} == case["expect"]


def condition(name, count=1):
    return {"name": name, "sampleCount": count}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (suite() | {"slug": "Road"}, "slug"),
        (suite() | {"version": "1"}, "version"),
        (suite() | {"description": None}, "description"),
        (suite() | {"dataTerms": {}}, "credit"),
        (suite() | {"dataTerms": {"license": {"id": "other"}}}, "name and a url"),
        (suite(agregation="pooled"), "Did you mean 'aggregation'?"),
        (suite(aggregation="median"), "aggregation"),
        (suite(conditions=[]), "conditions"),
        (suite(conditions=[condition("a"), condition(" a ")]), "listed twice"),
        (suite(conditions=[condition("overall")]), "overall"),
        (suite(conditions=[condition("a", 0)]), "conditions[0].sampleCount"),
        (suite(conditions=[condition("\U0001f600" * 51)]), "conditions[0].name"),
        (suite(conditions=[condition(f"c{n}") for n in range(257)]), "256"),
        (suite(metrics=[{"key": "ap", "direction": "max"}]), "Exactly one"),
        (
            suite(
                metrics=[
                    {
                        "key": "a",
                        "direction": "max",
                        "headline": True,
                        "range": {"min": 1, "max": 0},
                    }
                ]
            ),
            "min <= max",
        ),
        (suite(evaluator={"package": "x", "minVersion": 1.1}), "minVersion"),
        (suite(data={"kind": "hf", "repo": "x", "commit": "a" * 40}), "repo"),
        (suite(samples={"attrs": [], "fields": []}), "protocol.samples"),
        (suite(settings={"gridrank": {"baseline": "day"}}), "counted and also"),
        ([], "object"),
    ],
)
def test_a_broken_suite_is_refused_by_field(document, said):
    with pytest.raises(InputError, match=r"road\.json") as raised:
        parse_suite(document, "road.json")
    assert said in str(raised.value)


def test_check_accepts_a_sound_file_and_refuses_a_broken_one(tmp_path):
    wide = suite(conditions=[condition(f"c{n}") for n in range(256)]) | {"unknown": 1}
    assert "road@1 is valid" in gridrank("suites", "check", save(tmp_path / "a.json", wide)).stdout
    assert (
        "split"
        in gridrank("suites", "check", save(tmp_path / "b.json", suite(split="")), code=2).stderr
    )
