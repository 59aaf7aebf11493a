"""Which of a sweep's settings become tags."""

import pytest

from gridrank.config.sweeps import swept_tags


@pytest.mark.parametrize("entry", [None, "wide"])
def test_only_a_setting_that_changes_the_models_becomes_their_tag(entry):
    swept = {"predictor.size": "400", "race.keep": "2", "select.by": "worst", "store": "a"}
    assert swept_tags(swept, entry, shares=True) == {"size": "400"}
