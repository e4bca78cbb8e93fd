import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as reference

from reliability_suite import stats


def test_independent_items_give_wilsons_interval():
    hits = np.arange(4000) < 1200
    expected = reference.binomtest(1200, 4000).proportion_ci(method="wilson")
    assert stats.ratio(hits, 1, range(4000)) == pytest.approx((0.3, *expected, 4000), abs=1e-4)


def test_copies_within_a_cluster_add_no_certainty():
    hits = np.arange(50) < 10
    once = stats.ratio(hits, 1, range(50))
    copied = stats.ratio(hits.repeat(6), 1, np.arange(50).repeat(6).tolist())
    assert copied[:3] == pytest.approx(once[:3])


def test_a_mean_over_independent_items_has_students_interval():
    values = [3, 9, 4, 7, 8]
    assert stats.mean(values, range(5))[1:3] == pytest.approx(
        reference.ttest_1samp(values, 0).confidence_interval()
    )


def test_nothing_to_count_has_no_value_and_one_cluster_no_certainty():
    assert stats.ratio([0, 0], [0, 0], "ab") == (None, None, None, 0)
    assert stats.ratio([1, 0], 1, "aa") == (0.5, 0, 1, 2)


def test_a_difference_exactly_on_a_limit_is_not_rounded_over_it():
    order = np.arange(100)
    assert stats.difference(order < 40, order >= 70, range(100)).value == 0.1


@given(st.lists(st.tuples(st.integers(-1, 1), st.integers(0, 4)), min_size=1, max_size=30))
def test_intervals_hold_their_value_and_stay_in_range(rows):
    outcomes, clusters = np.array(rows).T
    rate = stats.ratio(outcomes > 0, 1, clusters.tolist())
    gap = stats.difference(outcomes > 0, outcomes < 0, clusters.tolist())
    assert 0 <= rate.low <= rate.value <= rate.high <= 1
    assert -1 <= gap.low <= gap.value + 1e-12 and gap.value - 1e-12 <= gap.high <= 1


@pytest.mark.parametrize("images", [40, 500])
def test_coverage_when_answers_about_one_image_are_alike(images):
    random = np.random.default_rng(0)
    clusters, present = np.arange(images).repeat(6).tolist(), np.arange(images * 6) % 2 == 0
    miss_rate, alarm_rate, covered = 0.25, 0.1, []
    f1 = 2 * (1 - miss_rate) / (2 * (1 - miss_rate) + miss_rate + alarm_rate)
    for _ in range(2500):
        difficulty = 2 * random.beta(0.5, 0.5, images).repeat(6)
        wrong = random.random(images * 6) < difficulty * np.where(present, miss_rate, alarm_rate)
        hit = present & ~wrong
        estimates = {
            (miss_rate + alarm_rate) / 2: stats.ratio(wrong, 1, clusters),
            f1: stats.ratio(2 * hit, 2 * hit + wrong, clusters),
            (alarm_rate - miss_rate) / 2: stats.difference(wrong & ~present, wrong & present, clusters),
        }
        covered.append([one.low <= truth <= one.high for truth, one in estimates.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.02)
