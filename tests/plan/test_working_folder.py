"""Relative paths in a predictor's settings work wherever the run is started."""

import textwrap

import pytest

import gridrank
from dependency_support import HEAD, handicapped, project, write


@pytest.mark.long
def test_a_relative_path_in_the_settings_works_from_any_folder(tmp_path):
    code = handicapped("open(config).read()")
    toy = project(tmp_path, code, files={"cfg/model.cfg": "2"}, config="cfg/model.cfg")
    toy.run(cwd=tmp_path)
    assert toy.scores() == {"steady": 0.5}
    # One that leads somewhere only from the working folder still does.
    toy.run("predictor.config=toy/cfg/model.cfg", "store=other", cwd=tmp_path)
    assert "0.500" in str(gridrank.leaderboard(toy.folder / "other"))


@pytest.mark.long
def test_a_word_that_is_also_a_folder_does_not_decide_where_the_predictor_runs(tmp_path):
    code = handicapped("open(config['file']).read()")
    toy = project(tmp_path, code, files={"model.cfg": "2", "baseline/.keep": "", "../k": "4"})
    toy.run("+predictor.config={file:model.cfg,arch:toy}", cwd=tmp_path)
    assert toy.scores() == {"steady": 0.5}
    write(toy, {"mine.py": HEAD + textwrap.dedent(handicapped("open('k').read()"))})
    toy.run("+predictor.config={name:baseline}", "store=other", cwd=tmp_path)
    assert "0.250" in str(gridrank.leaderboard(toy.folder / "other"))
