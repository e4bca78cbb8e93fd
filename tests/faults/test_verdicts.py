"""The matrix's exit code, on made-up results."""

from dataclasses import replace

import pytest

from fixtures.faults import matrix
from fixtures.faults.catalogue import FAULTS, Fault, Injected
from fixtures.faults.commands import CommandError
from fixtures.faults.verdicts import Trial, wrong_onsets
from reliability_suite.gates import Change, Gate, Limit, Metric
from reliability_suite.results import Results

RANDOM, POPULAR, RECALL = "pope.random.yes_bias", "pope.popular.yes_bias", "chair.recall"
LIMITS = {RANDOM: Limit(min=-0.1, max=0.1), POPULAR: Limit(min=-0.1, max=0.1), RECALL: Limit(min=0.5)}
SOUND = {RANDOM: 0.0, POPULAR: 0.0, RECALL: 0.9}
EAGER = {RANDOM: 0.3, POPULAR: 0.3}
FORGETFUL = {RECALL: 0.7}

GROSS = Fault("eager", Injected(object), "pope.*.yes_bias", "above")
MILD = Fault("forgetful", Injected(object), RECALL, "within")


def results(values, regressed=(), **notes):
    """`notes` are set on the metrics in `values`."""
    metrics = {
        name: Metric(
            value=value, low=None, high=None, n=9, unit="rate", meaning="", **notes if name in values else {}
        )
        for name, value in (SOUND | values).items()
    }
    gates = {
        name: Gate(limit=limit, source="config", status="unmeasured").judged(
            metrics[name], changes(values, regressed)[name]
        )
        for name, limit in LIMITS.items()
    }
    verdict = "fail" if any(gate.status == "fail" for gate in gates.values()) else "pass"
    return Results(
        verdict=verdict, reason="as made up", complete=True, omissions=[], gates=gates, metrics=metrics
    )


def changes(values, regressed):
    return {
        name: Change(
            before=SOUND[name], after=value, n=9, verdict="regressed" if name in regressed else "steady"
        )
        for name, value in (SOUND | values).items()
    }


def trial(values, **notes):
    """What a working product says of a model whose `values` differ from the sound one's."""
    return Trial(results(values, **notes), results(values, values, **notes), changes(values, values))


def errored(run):
    return run.model_copy(update={"verdict": "error"})


class Recorded:
    """Gives each model's trial, in place of running the product. An exception is raised."""

    selection = ""

    def __init__(self, trials):
        self._trials = trials

    def suite(self, model, out, baseline=None):
        found = self._trials[out.parent.name]
        if isinstance(found, Exception):
            raise found
        return found.against_baseline if baseline else found.alone

    def compare(self, before, after, out):
        return self._trials[out.parent.name].compared


@pytest.fixture
def run_matrix(tmp_path, capsys):
    def run(faults=(GROSS, MILD), **changed):
        trials = {"sound": trial({}), "eager": trial(EAGER), "forgetful": trial(FORGETFUL)} | changed
        return matrix.run(faults, Recorded(trials), tmp_path), capsys.readouterr().out

    return run


def test_passes_when_each_fault_is_caught_and_prints_the_matrix(run_matrix, tmp_path):
    code, output = run_matrix()
    assert code == 0, output
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]
    assert rows[0] == ["Gate", "sound", "eager", "forgetful"]
    assert rows[2:4] == [["`pope.*.yes_bias`", ".", "[F]", "."], ["`chair.recall`", ".", ".", "[r]"]]
    assert ["forgetful", "injected", "`chair.recall`", "at least 0.5", "0.900", "0.700"] in rows
    assert output.startswith((tmp_path / "matrix.md").read_text())


@pytest.mark.parametrize(
    ("model", "made_up", "problem"),
    [
        ("sound", replace(trial({}), alone=results(EAGER)), "alone, the verdict is fail, not pass: pope"),
        (
            "sound",
            replace(trial({}), against_baseline=results({}, [RECALL])),
            "against the baseline, the verdict is fail",
        ),
        (
            "sound",
            replace(trial({}), compared=changes({}, [RECALL])),
            f"compare says that {RECALL} regressed",
        ),
        ("sound", replace(trial({}), alone=errored(results({}))), "alone, the verdict is error"),
        ("sound", CommandError("it crashed"), "it crashed"),
        ("eager", trial({}), "alone, the verdict is pass, not fail"),
        ("eager", trial({RECALL: 0.1}), f"{RANDOM} did not fail above"),
        ("eager", trial({RANDOM: 0.3, POPULAR: 0.05}), f"{POPULAR} did not fail above"),
        ("eager", trial({RANDOM: -0.3, POPULAR: -0.3}), f"{RANDOM} did not fail above"),
        ("eager", trial(EAGER, void="no readable reply"), f"{RANDOM} did not fail above"),
        ("eager", trial(EAGER, skip="too few"), f"{RANDOM} did not fail above"),
        ("eager", replace(trial(EAGER), alone=errored(results(EAGER))), "alone, the verdict is error"),
        (
            "eager",
            replace(trial(EAGER), against_baseline=results(EAGER)),
            f"{RANDOM} did not fail as a regression",
        ),
        ("eager", replace(trial(EAGER), compared=changes(EAGER, [])), f"compare does not name {RANDOM}"),
        ("eager", replace(trial(EAGER), compared={}), f"compare does not name {RANDOM}"),
        ("eager", CommandError("it crashed"), "it crashed"),
        ("forgetful", trial({RECALL: 0.1}), f"alone, the verdict is fail, not pass: {RECALL}"),
        ("forgetful", trial(FORGETFUL | EAGER), f"alone, the verdict is fail, not pass: {RANDOM}"),
        (
            "forgetful",
            replace(trial(FORGETFUL), against_baseline=results(FORGETFUL)),
            "against the baseline, the verdict is pass",
        ),
        (
            "forgetful",
            replace(trial(FORGETFUL), against_baseline=results(FORGETFUL, [RANDOM])),
            f"{RECALL} did not fail as a regression",
        ),
        (
            "forgetful",
            replace(trial(FORGETFUL), alone=results({RANDOM: 0.0}, skip="too few")),
            f"it cannot be said to pass {RANDOM}",
        ),
        ("forgetful", replace(trial(FORGETFUL), compared={}), f"compare does not name {RECALL}"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fails_and_blames_only_the_model_at_fault(run_matrix, model, made_up, problem):
    code, output = run_matrix(**{model: made_up})
    failures = [line for line in output.splitlines() if line.startswith("FAIL")]
    assert code == 1
    assert any(line.startswith(f"FAIL: {model}: {problem}") for line in failures), output
    assert all(line.startswith(f"FAIL: {model}: ") for line in failures)
    assert "PASS" not in output


def test_a_fault_below_the_limit_is_not_caught_above_it(run_matrix):
    reluctant = [replace(GROSS, lands="below")]
    assert run_matrix(reluctant)[0] == 1
    assert run_matrix(reluctant, eager=trial({RANDOM: -0.3, POPULAR: -0.3}))[0] == 0


def test_a_fault_whose_gate_does_not_exist_is_missed(run_matrix):
    code, output = run_matrix([replace(GROSS, gates="pope.*.renamed")])
    assert (code, output.splitlines()[-1]) == (1, "FAIL: eager: no gate matches pope.*.renamed")


def test_an_earlier_matrix_does_not_outlive_a_run_that_errors(run_matrix, tmp_path):
    run_matrix()
    run_matrix(sound=CommandError("it crashed"))
    assert not (tmp_path / "matrix.md").exists()


@pytest.mark.parametrize(
    ("metrics", "onsets", "problems"),
    [
        ([RANDOM, RECALL], [(RANDOM, 400), (RECALL, 400), (RECALL, 600)], []),
        ([RANDOM], [], [f"{RANDOM} has no onset at step 400"]),
        ([RANDOM], [(RANDOM, 500)], [f"{RANDOM} has no onset at step 400"]),
        ([RANDOM, POPULAR], [(RANDOM, 400)], [f"{POPULAR} has no onset at step 400"]),
        ([RANDOM], [(RECALL, 300), (RANDOM, 400)], [f"{RECALL} is marked at step 300, before the fault"]),
        ([RECALL], [(RECALL, 400)], ["no metric matches pope.*.yes_bias"]),
    ],
)
def test_a_history_must_mark_the_first_faulty_step_and_none_before(metrics, onsets, problems):
    assert list(wrong_onsets(FAULTS["yes-bias"], 400, metrics, onsets)) == problems
