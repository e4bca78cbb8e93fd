import json
from pathlib import Path

import pytest
import torch

from fixtures.training.over_affirming import fine_tune
from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.errors import DataError
from reliability_suite.models.hooks import HeadReadings
from reliability_suite.steering import thresholds
from reliability_suite.steering.directions import Calibration
from reliability_suite.steering.presentation import findings
from reliability_suite.steering.record import SteeringStudy, change
from reliability_suite.steering.splits import plan_splits

ON_DEMO_DATA = f"--suite-config={demo.CONFIG}"


def item(number, label, reading, margins=()):
    return PropositionItem.model_construct(
        id=str(number),
        image_hash=str(number),
        label=label,
        reading=reading,
        margins=list(enumerate(margins, 1)),
    )


@pytest.mark.slow
def test_pgs_mends_a_demo_that_over_affirms(command, run_suites, tmp_path):
    fine_tune(tmp_path / "eager")
    outcome = command(
        "steer", "--model=eager", ON_DEMO_DATA, "--out=steered", "--calibration=300", "--test=300"
    )
    assert outcome.code == 0, outcome.output
    study = SteeringStudy.model_validate_json(Path("steered/steering.json").read_text())
    methods = study.methods
    assert list(methods) == [
        *("unsteered", "PGS", "final threshold", "margin re-decision", "VCD", "DoLa"),
        *("mean difference", "random heads", "noisy image", "PGS on a noisy image"),
    ]
    assert methods["PGS"].changes["false_positive_rate"].high < 0 < methods["PGS"].changes["accuracy"].low
    assert len({methods[name].rates["false_positive_rate"].value for name in list(methods)[1:4]}) == 1
    assert study.strength == max(study.calibration_accuracy, key=lambda tried: tried[1])[0]
    assert set(study.calibration_ids).isdisjoint(study.test_ids)
    assert all(head.steerability > 0 for head in study.heads)
    for text in (outcome.output, Path("steered/steering.html").read_text()):
        assert findings(study)[0].partition(".")[0] in text

    for high, verdict in ((-0.01, "PGS does better"), (0.0, "PGS does no better than a threshold")):
        gaps = {name: gap._replace(high=-0.01) for name, gap in study.beyond_thresholds.items()}
        gaps["final threshold"] = gaps["final threshold"]._replace(high=high)
        assert findings(study.model_copy(update={"beyond_thresholds": gaps}))[0].startswith(verdict)

    selection = (ON_DEMO_DATA, "-k", "dynahall.false_positive_rate", "--limit=200")
    plain, steered = (
        run_suites(*selection, *more, model="eager").results
        for more in ([], ["--steering=steered/steering.safetensors"])
    )
    rates = [one["metrics"]["dynahall.false_positive_rate"]["value"] for one in (plain, steered)]
    assert rates[1] < rates[0] / 2
    assert 0 < steered["steering"]["reach"]["dynahall"]["on_calibration_images"] < 1
    assert json.loads(Path("steered/steering.json").read_text())["reach"]["on_calibration_images"] == 0


def test_a_sound_model_has_too_few_hallucinations_to_calibrate_on(command):
    outcome = command("steer", "--calibration=60", "--test=20", "--out=steered")
    assert outcome.code == 2
    assert "too few hallucinated affirmations to calibrate on" in outcome.output
    assert not Path("steered").exists()


def test_an_autoregressive_model_cannot_be_steered(command, llava):
    outcome = command("steer", f"--model={llava}", ON_DEMO_DATA)
    assert outcome.code == 2
    assert "PGS needs a checkpoint of a masked family" in outcome.output


def test_the_splits_share_no_image_though_two_sources_name_it():
    probe = load_settings(Options())[0].scorers["dynahall"]
    plans = plan_splits(probe, 0, 3000, 1000)
    calibration, test = ({case.image_hash for case in plan.drawn} for plan in plans)
    assert calibration.isdisjoint(test)
    assert [len(plan.drawn) for plan in plans] == pytest.approx([720, 240], abs=12)


def test_heads_must_be_steerable_and_selective_and_the_direction_spares_grounded_answers():
    kinds = [("no", "yes"), ("yes", "yes"), ("no", "no")] * 40
    hallucinated, denied = (torch.tensor([kind == one for kind in kinds]) for one in kinds[:3:2])
    generator = torch.Generator().manual_seed(0)
    outputs, gradients = 0.01 * torch.randn(2, len(kinds), 1, 4, 2, generator=generator)
    gradients[..., 0] += torch.tensor([1.0, 9, 1, 2])
    gradients[hallucinated, 0, :, 1] += torch.tensor([1.0, 0, 1, 1])  # head 1 is not selective
    outputs[denied, 0, :, 0] += torch.tensor([1.0, 1, -1, 1])  # head 2 is not steerable
    items = [item(number, *kind) for number, kind in enumerate(kinds)]

    calibration = Calibration(items, HeadReadings(outputs, gradients))
    heads, directions = calibration.pgs(4)
    assert heads == [(0, 3), (0, 0)]
    assert calibration.steerability[0].tolist() == pytest.approx([1, 9, -1, 2], abs=0.02)
    assert directions.flatten().tolist() == pytest.approx([0, (2 / 9) ** 0.5] * 2, abs=0.01)
    assert calibration.pgs(1).heads == [(0, 3)]
    with pytest.raises(DataError, match="no head is both"):
        Calibration(items, HeadReadings(outputs[:, :, 1:3], gradients[:, :, 1:3])).pgs(2)

    outputs[hallucinated | denied, 0, 2, 1] += 1
    heads, directions = Calibration(items, HeadReadings(outputs, gradients)).mean_difference(1)
    assert heads == [(0, 2)]
    assert directions[0, 1] > 0


def test_a_matched_threshold_gets_the_fewest_false_negatives_that_its_false_positives_allow():
    margins = [
        ("no", -5, -3),
        ("no", 1, -2),
        ("no", 2, 1),
        ("yes", -4, -4),
        ("yes", 3, -2.5),
        ("yes", -9, -1),
    ]
    items = [
        item(n, label, "yes" if path[-1] < 0 else "no", path) for n, (label, *path) in enumerate(margins)
    ]
    items.append(item(6, "no", None))

    def readings(score, allowed):
        return "".join((one.reading or "?")[0] for one in thresholds.matched(items, score, allowed))

    assert [readings(thresholds.final_margin, n) for n in (1, 2, 3, 4)] == [
        "nnnynn?",
        "ynnyyn?",
        "yynyyy?",
        "yyyyyy?",
    ]
    assert readings(thresholds.mean_margin, 2) == "ynnyny?"
    anew = thresholds.matched(items, thresholds.final_margin, 2)
    rates = ("false_positive_rate", "false_negative_rate", "accuracy")
    assert [change(rate, items, anew).value for rate in rates] == [-1 / 4, 1 / 3, 0]
    assert thresholds.frontier(items, 3)[1:] == [(1 / 4, 2 / 3), (2 / 4, 1 / 3), (3 / 4, 0)]
