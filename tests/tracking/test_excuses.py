"""When a baseline excuses a missed limit, and when it does not."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from reliability_suite import stats
from reliability_suite.errors import SettingsError
from reliability_suite.probes import Reply
from reliability_suite.report import failure_message, write_report
from reliability_suite.stats.paired import PairedTest
from tests.dimensions.scripted import failed
from tests.support import REPOSITORY
from tests.tracking.staged import answers, captions, settings_for, staged, verdict

STUTTER, SENTENCES, BIAS = "language.repetition_rate", "chair.sentence_rate", "pope.random.yes_bias"
RELEASE, CI, SMOKE = map(settings_for, ("release", "ci", "smoke"))


def captioner(settings, stutters=(), invents=(), size=None):
    rows = [(3, n in invents, n in stutters) for n in range(400)]
    return staged(settings, {"chair": captions(settings.scorers["chair"], rows)}, size)


def answerer(settings, size=None, **splits):
    """Each split has a function from a question's number to whether it is answered wrongly."""
    items = {}
    for split, wrong in splits.items():
        replies = [("Yes", "No")[(n + bool(wrong(n))) % 2] for n in range(900)]
        items[f"pope.{split}"] = answers(settings.scorers[f"pope.{split}"], replies)
    return staged(settings, items, size)


def refusal(results, name):
    assert (results.exit_code, results.gates[name].known_failure) == (1, False)
    assert results.gates[name].remark in failure_message(name, results.gates[name], results)
    return results.gates[name].remark


def test_a_baseline_excuses_nothing_where_it_lacks_items():
    small = captioner(SMOKE, stutters={3})
    assert verdict(SMOKE, small, small).gates[STUTTER].known_failure
    results = verdict(RELEASE, captioner(RELEASE, stutters={3, *range(20, 40)}), small)
    assert "the baseline has 20 of the 400 items of chair" in refusal(results, STUTTER)


def test_a_limit_that_the_baseline_met_is_not_excused_by_an_unlucky_sample():
    baseline = captioner(RELEASE, invents=range(70))
    results = verdict(CI, captioner(CI, invents=range(70)), baseline)
    assert "the baseline meets the limit, with 0.175 on all its items" in refusal(results, SENTENCES)


def test_a_baseline_that_leans_to_no_does_not_excuse_leaning_to_yes():
    to_no, to_yes = (answerer(RELEASE, random=lambda n, side=side: n % 8 == side) for side in (0, 1))
    assert verdict(RELEASE, to_no, to_no).gates[BIAS].known_failure
    assert "misses the other end" in refusal(verdict(RELEASE, to_yes, to_no), BIAS)


@pytest.mark.parametrize(("more", "passes"), [(0, True), (7, True), (8, False)])
def test_on_the_full_sample_the_value_must_be_less_than_rule_out_worse(more, passes):
    settings = settings_for(
        gates={"language.*": {"rule_out": "2%", "tolerance": 0.1}} | {"language.garbled_rate": "off"}
    )
    results = verdict(settings, captioner(settings, range(40 + more)), captioner(settings, range(40)))
    assert (results.gates[STUTTER].known_failure, results.gates[STUTTER].regressed) == (passes, False)
    assert passes or "this run is 0.020 worse, and rule_out is 0.02" in refusal(results, STUTTER)


def test_a_small_sample_must_rule_it_out_by_its_bound():
    baseline = captioner(RELEASE, stutters=range(0, 400, 8))
    same = {
        size: verdict(RELEASE, captioner(RELEASE, range(0, 400, 8), size=size), baseline) for size in (8, 80)
    }
    assert "cannot rule out a worsening of 0.065" in refusal(same[8], STUTTER)
    assert (same[80].verdict, same[80].gates[STUTTER].known_failure) == ("pass", True)
    by_settings = staged(RELEASE, {"chair": baseline.sections["chair"].items[:8]})
    assert "cannot rule out" in refusal(verdict(RELEASE, by_settings, baseline), STUTTER)
    always = verdict(RELEASE, captioner(RELEASE, range(400), size=8), baseline)
    assert "guards against a broken model" in refusal(always, STUTTER)
    half = verdict(RELEASE, captioner(RELEASE, range(4), size=8), baseline)
    assert "this run is 0.375 worse" in refusal(half, STUTTER)


def test_a_model_that_mostly_repeats_itself_fails_against_itself():
    half, most = (captioner(RELEASE, stutters=range(count)) for count in (200, 201))
    assert verdict(RELEASE, half, half).gates[STUTTER].known_failure
    assert "guards against a broken model" in refusal(verdict(RELEASE, most, most), STUTTER)
    assert "the baseline is broken here" in refusal(verdict(RELEASE, half, most), STUTTER)


@pytest.mark.parametrize(
    ("images", "per_image", "noise"), [(20, 1, 0), (200, 1, 0.1), (20, 6, 0.05), (100, 6, 0)]
)
def test_a_worsening_of_whole_images_is_seldom_ruled_out(images, per_image, noise):
    random, clusters = np.random.default_rng(0), np.arange(images).repeat(per_image)
    worsening, wrongly = 4 / images, []
    for _ in range(200):
        draws = random.random(len(clusters))
        spoilt = (random.random(images) < worsening / (1 - noise / 2))[clusters]
        before, after = (
            stats.ratio(wrong, 1, clusters.tolist())
            for wrong in (draws < noise / 2, spoilt | (draws > 1 - noise / 2))
        )
        wrongly.append(after.value - before.value + PairedTest(before.sums, after.sums).margin() < worsening)
    assert np.mean(wrongly) <= 0.05


def test_one_hard_split_is_a_known_failure_but_a_dimension_at_chance_is_not():
    def guessing(n):
        return n % 4 < 2

    hard = answerer(RELEASE, random=lambda n: False, adversarial=guessing)
    assert verdict(RELEASE, hard, hard).gates["pope.adversarial.f1"].known_failure
    blind = answerer(RELEASE, random=guessing, adversarial=guessing)
    assert "cannot be told from chance (0.500 against 0.500" in refusal(
        verdict(RELEASE, blind, blind), "pope.random.f1"
    )
    better = answerer(RELEASE, random=lambda n: n % 3 == 0, adversarial=guessing)
    assert "in the baseline, pope has an accuracy" in refusal(
        verdict(RELEASE, better, blind), "pope.random.f1"
    )


def test_a_dimension_at_chance_fails_though_its_limits_are_met():
    lenient = settings_for(gates={"pope.*.f1": {"min": 0.4}})
    assert failed(results := verdict(lenient, answerer(lenient, random=lambda n: n % 4 < 2))) >= {BIAS}
    assert "chance" in refusal(results, BIAS)
    assert verdict(lenient, answerer(lenient, size=4, random=lambda n: False)).verdict == "pass"


def test_a_captioner_that_names_everything_is_at_chance():
    chair = RELEASE.scorers["chair"]
    everything = "A dog, a cat, a horse, a pizza, a kite, a clock, a bus and a vase."
    items = [chair.score(one, Reply(everything)) for one in captions(chair, [(3, 0, 0)] * 40)]
    blind = staged(RELEASE, {"chair": items})
    assert "chance" in refusal(verdict(RELEASE, blind, blind), SENTENCES)


SAMPLES = st.tuples(st.sampled_from(["smoke", "ci", "release"]), st.none() | st.integers(2, 240))
RATES = st.sampled_from([0, 0.02, 0.05, 0.15, 0.3, 0.35, 0.5, 1])


@examples(max_examples=120)
@given(
    seed=st.integers(0, 2**16),
    samples=st.tuples(st.just(("release", None)) | SAMPLES, SAMPLES),
    full=st.sampled_from([12, 60, 240]),
    rates=st.tuples(RATES, RATES, RATES),
    added=st.tuples(*[st.sampled_from([0, 0, 0.02, 0.05, 0.1, 0.2, 1])] * 3),
    entry=st.sampled_from(
        [{"tolerance": 0.5}, {"rule_out": 0.03}, {"rule_out": 0.3}, {"max": 0.2}, {"tolerance": 0}]
    ),
)
def test_no_run_passes_beyond_its_limit_and_rule_out_worse(seed, samples, full, rates, added, entry):
    draws = np.random.default_rng(seed).random((full, 3))
    old, new = draws < rates, draws < np.add(rates, added)
    runs = []
    for faults, (profile, size) in zip((old, new), samples, strict=True):
        settings = settings_for(profile, dict.fromkeys((SENTENCES, STUTTER, BIAS), entry))
        replies = ["Yes" if n % 2 == 0 or eager else "No" for n, eager in enumerate(faults[:, 2])]
        items = {
            "chair": captions(settings.scorers["chair"], [(3, *row[:2]) for row in faults]),
            "pope.random": answers(settings.scorers["pope.random"], replies),
        }
        runs.append(staged(settings, items, size))
    results = verdict(settings, runs[1], runs[0])

    counted = np.column_stack([np.ones((full, 2)), np.arange(full) % 2])  # only a no can become a wrong yes
    for column, (name, section) in enumerate(
        [(SENTENCES, "chair"), (STUTTER, "chair"), (BIAS, "pope.random")]
    ):
        theirs, ours = (len(run.sections[section].items) for run in runs)
        before, after = ((faults * counted)[:, column] for faults in (old, new))
        gate = results.gates[name]
        if not gate.limit.admits(after[:ours].mean()) and gate.status == "pass":
            assert (gate.source, ours <= theirs, gate.limit.admits(before[:theirs].mean())) == (
                "default",
                True,
                False,
            )
            assert after[:ours].mean() - before[:ours].mean() < gate.rule_out
        assert gate.status == "pass" or results.exit_code == 1


def test_the_default_rule_outs_follow_the_detectable_changes_in_the_manual():
    rows = re.findall(
        r"(?m)^\| `(\S+)` \|.*\| ([\d.]+) \| ([\d.]+) \|$", (REPOSITORY / "docs/validation.md").read_text()
    )
    listed = {}
    for pattern, detectable, rule_out in rows:
        assert float(rule_out) <= 1.5 * float(detectable)
        listed |= {name: float(rule_out) for name in RELEASE.checklist if Path(name).match(pattern)}
    for name, gate in RELEASE.checklist.items():
        assert gate.rule_out == CI.checklist[name].rule_out == SMOKE.checklist[name].rule_out / 4
        assert gate.rule_out == listed.get(name, 0.01), name


@pytest.mark.parametrize(
    ("entry", "message"),
    [({"chair.*": {"rule_out": 8}}, 'write 8 as "8%"'), ({"*.precision": {"rule_out": 0.1}}, "no limit")],
)
def test_a_rule_out_that_checks_nothing_is_an_error(entry, message):
    with pytest.raises(SettingsError, match=message):
        settings_for(gates=entry).checklist  # noqa: B018


def test_pin_lists_just_what_a_later_run_finds_excused(command):
    settings = settings_for(gates={SENTENCES: {"max": 0.1}})
    rows = [(1, n % 2, n % 9 == 0) for n in range(90)]
    run = staged(settings, {"chair": captions(settings.scorers["chair"], rows)})
    run.selected.remove(STUTTER)  # measured all the same, so a later run can select it
    write_report(verdict(settings, run), Path("run"))
    excused, _, refused = command("pin", "run").output.partition("Not excused")

    run.selected.append(STUTTER)
    later = verdict(settings, run, run)
    known = {name for name, gate in later.gates.items() if gate.known_failure}
    assert {name for name in settings.checklist if name in excused} == known == {"chair.object_rate", STUTTER}
    assert (
        {name for name in settings.checklist if name in refused}
        == failed(later)
        == {"chair.recall", SENTENCES}
    )
    assert re.search(rf"{STUTTER} +0.111 +at most 0.03 +0.065", excused)
