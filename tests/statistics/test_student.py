import pytest
from scipy import stats

from gridrank.statistics import student

FREEDOMS = [0.95, 1, 2.5, 4, 25, 99, 5000]


@pytest.mark.parametrize("freedom", FREEDOMS)
def test_tail_matches_scipy(freedom):
    for t in -30, -1.2, 0, 1e-9, 0.3, 1.7, 1.8, 4, 25:
        assert student.tail(t, freedom) == pytest.approx(stats.t.sf(t, freedom), rel=1e-8)


@pytest.mark.parametrize("freedom", FREEDOMS)
def test_critical_value_matches_scipy(freedom):
    for chance in 0.4, 0.025, 1e-3, 0.025 / 10_000:
        expected = stats.t.isf(chance, freedom)
        assert student.critical(chance, freedom) == pytest.approx(expected, rel=1e-8)
