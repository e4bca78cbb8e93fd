import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.false_alarms import SETTINGS, false_alarms, measurement, whole_run
from reliability_suite import stats
from reliability_suite.gates import Gate, Limit, Metric
from reliability_suite.runs.stopping import LOOKS, settled, sizes_at_looks
from reliability_suite.stats.paired import PairedTest
from reliability_suite.tracking.comparison import Pair, change


def rate(hits, totals=1, per_image=1):
    return stats.ratio(hits, totals, (np.arange(len(hits)) // per_image).tolist())


def p_value(before, after):
    return PairedTest(before.sums, after.sums).p(abs(after.value - before.value), 0.0002)


def changed(name, before, after, **gate):
    sides = (measurement([(name, one)]) for one in (before, after))
    return change(Pair(name, "", *sides), SETTINGS.checklist[name].model_copy(update=gate), 0.001)


@pytest.mark.parametrize(("broken", "mended"), [(5, 0), (9, 3), (30, 20)])
def test_independent_items_give_the_sign_test(broken, mended):
    order = np.arange(200)
    before, after = rate(order < mended), rate(order >= 200 - broken)
    assert p_value(before, after) == pytest.approx(
        binomtest(broken, broken + mended, alternative="greater").pvalue, rel=0.2
    )


def test_answers_about_one_image_count_once():
    order = np.arange(120)
    assert p_value(rate(order < 0, per_image=6), rate(order < 18, per_image=6)) == pytest.approx(
        1 / 8, rel=0.1
    )


def test_one_event_is_no_change_though_the_denominators_differ():
    order = np.arange(80)
    assert p_value(rate(order < 1, order < 23), rate(order < 0, order >= 20)) > 0.1


def test_three_events_are_no_change_though_they_move_the_denominator():
    order = np.arange(60)
    assert p_value(rate(order < 30, order < 30), rate(order < 30, order < 33)) == pytest.approx(
        1 / 8, rel=0.1
    )


def test_every_estimates_sums_give_its_value():
    random = np.random.default_rng(0)
    one, other, clusters = random.random(60) < 0.3, random.random(60) < 0.6, (np.arange(60) // 3).tolist()
    estimates = [
        stats.ratio(one & other, other, clusters),
        stats.paired_rate_diff(one, other, clusters),
        stats.unpaired_rate_diff(one, other[:40]),
        stats.min_rate([other, one[:30], one[30:]]),
        stats.mean(random.random(60), clusters),
        stats.auc(random.integers(5, size=60), one, clusters),
    ]
    assert [each.sums.value(each.sums.columns.sum(0)) for each in estimates] == pytest.approx(
        [each.value for each in estimates]
    )


def test_a_regression_is_significant_and_beyond_its_tolerance():
    order = np.arange(4000)
    clean, name = rate(order < 0), "chair.sentence_rate"
    assert [changed(name, clean, rate(order < n)).verdict for n in (40, 41)] == ["steady", "regressed"]
    assert changed(name, clean, rate(order < 41), tolerance=0.02).verdict == "steady"
    assert changed(name, rate(order < 41), clean).verdict == "improved"
    assert changed(name, rate(order[:40] < 0), rate(order[:40] < 8)).verdict == "steady"
    assert changed("chair.recall", rate(order < 41), clean).verdict == "regressed"
    assert changed(name, rate(order < 41), clean, limit=Limit(min=0, max=0.5)).verdict == "regressed"


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (0, -60, "regressed"),
        (0, 60, "regressed"),
        (-60, 0, "improved"),
        (-60, 60, "steady"),
        (-60, 120, "regressed"),
    ],
)
def test_a_bias_is_worse_further_from_zero(before, after, verdict):
    order = np.arange(600)
    biases = (stats.net_rate(order < count, order < -count, range(600)) for count in (before, after))
    assert changed("pope.random.yes_bias", *biases).verdict == verdict


def test_too_few_images_can_detect_nothing():
    right, wrong = (rate(np.full(54, hit), per_image=6) for hit in (0, 1))
    found = changed("chair.sentence_rate", right, wrong)
    assert (found.verdict, found.detectable) == ("steady", None)


@pytest.mark.parametrize(("disagreement", "per_image"), [(0, 1), (0.1, 1), (0.1, 6), (0, 25)])
def test_the_detectable_change_is_found_about_four_times_in_five(disagreement, per_image):
    random, name = np.random.default_rng(0), "chair.sentence_rate"

    def trial(added):
        draws = random.random(600)
        before, after = draws < disagreement / 2, draws > 1 - disagreement / 2 - added
        return changed(name, rate(before, 1, per_image), rate(after, 1, per_image))

    size = np.median([trial(0).detectable for _ in range(20)])
    found, third = (
        np.mean([trial(added).verdict == "regressed" for _ in range(100)]) for added in (size, size / 3)
    )
    assert third < 0.5 < 0.72 < found


@pytest.mark.slow
def test_equally_good_models_seldom_raise_an_alarm():
    runs = [whole_run(seed, "ci") for seed in range(40)]
    assert runs[0].keys() == SETTINGS.checklist.keys()
    assert false_alarms(runs) <= 0.05


def test_stopping_early_agrees_with_the_full_sample():
    random, gate = np.random.default_rng(0), Gate(limit=Limit(max=0.3), source="default", status="unmeasured")

    def stopped_at(wrong):
        for size in sizes_at_looks(len(wrong), 6)[:-1]:
            metric = Metric(**rate(wrong[:size], per_image=6).interval._asdict(), unit="rate", meaning="")
            if settled(gate, metric, size / len(wrong)):
                return size / len(wrong)
        return None

    def answers(chance):
        return random.random(600) < chance * 2 * random.beta(1, 1, 100).repeat(6)

    on_the_limit = [answers(0.3) for _ in range(300)]
    assert sum(bool(stopped_at(wrong)) for wrong in on_the_limit if wrong.mean() <= 0.3) <= 1
    assert np.mean([stopped_at(answers(0.5)) for _ in range(30)]) < 0.5
    assert sizes_at_looks(100, 28) == [28, 28, 56, 56, 56, 84, 84, 84, 100, 100][:LOOKS]
