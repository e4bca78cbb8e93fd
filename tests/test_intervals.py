from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as reference

from benchmarks.interval_coverage import SIMULATIONS, coverage, pope
from reliability_suite import stats


def test_independent_items_give_wilsons_interval():
    hits = np.arange(4000) < 1200
    expected = reference.binomtest(1200, 4000).proportion_ci(method="wilson")
    assert stats.ratio(hits, 1, range(4000)).interval == pytest.approx((0.3, *expected, 4000), abs=1e-4)


def test_copies_within_a_cluster_add_no_certainty():
    hits = np.arange(50) < 10
    once = stats.ratio(hits, 1, range(50))
    copied = stats.ratio(hits.repeat(6), 1, np.arange(50).repeat(6).tolist())
    assert copied.interval[:3] == pytest.approx(once.interval[:3])


def test_a_mean_over_independent_items_has_students_interval():
    values = [3, 9, 4, 7, 8]
    assert stats.mean(values, range(5)).interval[1:3] == pytest.approx(
        reference.ttest_1samp(values, 0).confidence_interval()
    )


def test_nothing_to_count_has_no_value_and_one_cluster_no_certainty():
    assert stats.ratio([0, 0], [0, 0], "ab").interval == (None, None, None, 0)
    assert stats.ratio([1, 0], 1, "aa").interval == (0.5, 0, 1, 2)


def test_a_difference_exactly_on_a_limit_is_not_rounded_over_it():
    order = np.arange(100)
    assert stats.net_rate(order < 40, order >= 70, range(100)).value == 0.1


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 4)), min_size=1, max_size=30))
def test_intervals_hold_their_value_and_stay_in_range(rows):
    outcomes, clusters = np.array(rows).T
    rate = stats.ratio(outcomes > 0, 1, clusters.tolist())
    gap = stats.net_rate(outcomes > 0, outcomes < 0, clusters.tolist())
    assert 0 <= rate.low <= rate.value <= rate.high <= 1
    assert -1 <= gap.low <= gap.value + 1e-12 and gap.value - 1e-12 <= gap.high <= 1


@pytest.mark.slow
@pytest.mark.parametrize("simulation", [*SIMULATIONS, partial(pope, images=40)])
def test_coverage(simulation):
    for name, share in coverage(simulation, 1500).items():
        assert 0.93 <= share <= (0.99 if name.startswith("worst") else 0.97), name


def test_newcombes_worked_example():
    first, second = np.arange(70) < 56, np.arange(80) < 48
    assert stats.unpaired_rate_diff(first, second).interval[:3] == pytest.approx(
        (0.2, 0.0524, 0.3339), abs=4e-3
    )


def test_a_perfect_split_still_has_an_interval():
    value, low, high, _ = stats.auc(range(40), np.arange(40) >= 30, range(40)).interval
    assert (value, high) == (1, 1)
    assert 0.6 < low < 0.8


def test_a_changed_estimate_can_still_be_compared():
    estimate = stats.ratio([1, 0, 1], 1, range(3))
    assert replace(estimate, n=9).sums is estimate.sums is not None
