"""The manual's references are complete, and its links lead somewhere."""

import dataclasses
import re

import pytest

import gridrank
from gridrank.cli import _COMMANDS
from gridrank.config import schema
from gridrank.rank.fixes import FIXES
from manual_support import page
from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def test_every_reason_key_command_and_name_is_documented():
    records = [schema.GridConfig, schema.SuiteConfig, schema.Resources, *schema.EXECUTORS]
    records += [schema.ModelConfig, schema.SelectConfig, schema.RaceConfig]
    wanted = {
        "unranked": [f"`{code}`" for code in FIXES],
        "config": [f"`{f.name}`" for record in records for f in dataclasses.fields(record)],
        "commands": [f"`gridrank {name}" for name in _COMMANDS]
        + [f"`{name}" for name in gridrank.__all__ if name != "__version__"],
    }
    assert [
        word
        for name, words in wanted.items()
        for word in words
        if word not in page(f"reference/{name}")
    ] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", path.read_text()):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], link
