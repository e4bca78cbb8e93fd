import json
from collections import Counter
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.results import read_results
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from reliability_suite.runs.steps import training_step
from reliability_suite.verdict import conclude
from tests.support import always_reply
from tests.tracking.answering import configure, eager, gate, write_data

MODELS = "tests.tracking.answering"


def planned(profile):
    run = Run(Evaluator(load_settings(Options(profile=profile))[0]))
    return {probe.name: cases for probe, cases in run.evaluator.cases.items()}


def test_profiles_take_nested_stratified_samples():
    smoke, ci, release = map(planned, ("smoke", "ci", "release"))
    for name in release:
        small, middle, whole = (list(plans[name].drawn) for plans in (smoke, ci, release))
        assert len(small) < len(whole) == release[name].full_size
        assert (middle[: len(small)], whole[: len(middle)]) == (small, middle)
    strata = {
        "pope.random": "label",
        "demographics.0.25": "label",
        "length_bias.shapes": "condition",
        "dynahall": "task",
    }
    for name, key in strata.items():
        items = [one for one in smoke[name].drawn if not one.id.endswith(":gender")]
        assert len(set(Counter(getattr(one, key) for one in items).values())) == 1


def test_a_larger_profile_reuses_a_smaller_ones_traces(run_suites):
    smoke, ci = (
        run_suites("-k", "chair", f"--profile={name}", model=None).results for name in ("smoke", "ci")
    )
    assert (smoke["complete"], smoke["counts"]["generated"]) == (False, 20)
    assert (ci["counts"]["reused"], ci["counts"]["generated"]) == (20, 180)
    run_suites("--profile=quick", model=None).assert_error("'smoke', 'ci' or 'release'", code=4)


def test_x_stops_a_clearly_failing_model_before_half_of_the_requests(run_suites, checkpoint):
    always_reply(checkpoint, "Yes")
    outcome = run_suites("-x", f"--suite-config={demo.CONFIG}", model=checkpoint)
    results = outcome.results
    assert (outcome.code, results["verdict"], results["complete"]) == (1, "fail", False)
    assert results["counts"]["generated"] < results["counts"]["requests"] / 4
    assert (outcome.gates("fail"), outcome.gates("pass")) == (set(results["stopped"]), set())
    assert "1 failed" in outcome.output

    stored = read_results(Path("out"))
    lenient = {
        name: one.model_copy(
            update={"limit": one.limit and one.limit.model_copy(update={"min": -1, "max": 1})}
        )
        for name, one in stored.gates.items()
    }
    assert conclude(stored, lenient).verdict != "pass"


@pytest.mark.slow
def test_x_measures_a_sound_model_whole(run_suites):
    hasty, plain = (
        run_suites(*extra, "--profile=smoke", model=None).results for extra in (["-x"], ["--store=other"])
    )
    assert (hasty["verdict"], hasty["stopped"], hasty["counts"]["generated"]) == (
        "pass",
        [],
        plain["counts"]["generated"],
    )
    assert list(hasty["sections"]) == list(plain["sections"])
    assert hasty["gates"] == plain["gates"]


def test_x_stops_for_a_regression_and_not_for_a_known_failure(run_suites):
    write_data()
    gate(eager(0), "sound")
    gate(eager(60), "known")
    alone, known = (
        run_suites("-x", *extra, model=f"{MODELS}:very_eager").results
        for extra in (["--require-complete"], ["--baseline=known"])
    )
    assert (alone["verdict"], "pope.random.yes_bias" in alone["stopped"]) == ("fail", True)
    assert (known["verdict"], known["stopped"], known["counts"]["generated"]) == ("pass", [], 300)

    configure(gates='"*.random.yes_bias" = { min = -1, max = 1 }\n"*.random.f1" = { min = 0 }')
    regressed = run_suites("-x", "--baseline=sound", model=f"{MODELS}:very_eager").results
    assert regressed["gates"][regressed["stopped"][0]]["regressed"]
    assert regressed["counts"]["generated"] < 150


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("checkpoint-500", 500),
        ("checkpoint-500-merged", 500),
        ("global_step0", 0),
        ("epoch=2-step=1200", 1200),
        ("llada-8b_step_20k", 20000),
        ("iter_0004000", 4000),
        ("LLaDA-V-8B", None),
        ("ckpt-7b", None),
        ("checkpoint-1.5", None),
    ],
)
def test_the_step_in_a_folders_name(name, step):
    assert training_step(Path(name)) == step


def test_an_option_beats_the_trainers_state_and_that_the_folders_name(project, run_suites, checkpoint):
    folder = checkpoint.rename("checkpoint-5")

    def recorded(*extra):
        return run_suites("-k", "random", "--limit=4", *extra, model=folder).results["step"]

    assert recorded() == 5
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": 7}))
    assert (recorded(), recorded("--step=0")) == (7, 0)
