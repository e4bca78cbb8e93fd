"""Calibrating PGS, and trying it beside its controls on images that it has not seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from reliability_suite.config import Settings
from reliability_suite.dimensions.dynahall.probe import DynaHall
from reliability_suite.dimensions.dynahall.protocol import PropositionItem
from reliability_suite.errors import SettingsError
from reliability_suite.models.contrast import Dola, Vcd
from reliability_suite.models.denoising import DenoisingModel
from reliability_suite.models.steering import Steering
from reliability_suite.probes.dimension import pointing_to_fetch
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run, model_record
from reliability_suite.runs.steered import reach
from reliability_suite.steering import thresholds
from reliability_suite.steering.calibration import Calibrator
from reliability_suite.steering.record import RATES, Head, Method, SteeringStudy, change
from reliability_suite.steering.splits import Split, plan_splits

UNSTEERED, PGS, NOISY = "unsteered", "PGS", "noisy image"
_THRESHOLDS = {"final threshold": thresholds.final_margin, "margin re-decision": thresholds.mean_margin}
_NOISY_SIGNAL = 0.08  # the last step of VCD's noise schedule
_MOST_HEADS = 48


@dataclass(frozen=True)
class Sizes:
    calibration: int
    test: int
    heads: int | None = None  # at most; a quarter of the model's, up to _MOST_HEADS, when unset


class _Comparison:
    def __init__(self) -> None:
        self.replies: dict[str, list[PropositionItem]] = {}
        self.methods: dict[str, Method] = {}

    def add(
        self,
        name: str,
        items: list[PropositionItem],
        strength: float | None = None,
        against: str | None = UNSTEERED,
    ) -> None:
        self.replies[name], self.methods[name] = items, Method.of(items, strength)
        if against:
            self.methods[name].against = against
            self.methods[name].changes = {rate: change(rate, self.replies[against], items) for rate in RATES}


def study(
    settings: Settings, sizes: Sizes, keep: Callable[[Steering], None], *, controls: bool = True
) -> SteeringStudy:
    """`keep` gets the steering as soon as it is calibrated. The thresholds are free, and always run."""
    if settings.model.steering:
        raise SettingsError("model.steering is set, and PGS is calibrated on an unsteered model; unset it")
    run = Run(Evaluator(settings))
    probe = cast(DynaHall, run.evaluator.scorers["dynahall"])
    with pointing_to_fetch(probe, settings.data):
        splits = plan_splits(probe, settings.seed, sizes.calibration, sizes.test)
    model = run.named_model()
    if not isinstance(model, DenoisingModel) or not model.checkpoint_hash:
        raise SettingsError(
            f"PGS needs a checkpoint of a masked family, and {model.name} ({model.family}) is not one"
        )
    decoding = run.decoding(probe, model)
    calibration, test = (
        Split(
            name,
            probe,
            cases,
            decoding,
            settings.store,
            None if model.sees_later_blocks else decoding.block_length,
        )
        for name, cases in zip(("Calibration", "Test"), splits, strict=True)
    )

    calibrator = Calibrator(model, calibration)
    heads = calibrator.heads
    most = sizes.heads or min(_MOST_HEADS, max(1, heads.steerability.numel() // 4))
    steering, accuracies = calibrator.tuned(heads.pgs(most), PGS)
    keep(steering)

    found = _Comparison()
    found.add(UNSTEERED, test.ask(model, UNSTEERED), against=None)
    found.add(PGS, test.ask(model.steered(steering), PGS), steering.plan.strength)
    plain, steered = found.replies[UNSTEERED], found.replies[PGS]
    for name, score in _THRESHOLDS.items():
        found.add(name, thresholds.matched(plain, score, thresholds.false_positives(steered)))
    if controls:
        _add_controls(found, model, steering, calibrator, test, settings.seed)

    widest = max(
        thresholds.false_positives(items) for name, items in found.replies.items() if NOISY not in name
    )
    return SteeringStudy(
        subject=model.name,
        demo=run.evidence.demo,
        model=model_record(model),
        settings=run.evidence.settings,
        decoding=decoding,
        data_hashes=test.cases.data_hashes,
        calibration_ids=calibrator.ids,
        test_ids=[item.id for item in plain],
        calibration_counts=calibrator.counts,
        position=calibrator.position,
        heads=[
            Head(
                layer=at[0],
                head=at[1],
                steerability=float(heads.steerability[at]),
                selectivity=float(heads.selectivity[at]),
            )
            for at in steering.plan.heads
        ],
        strength=steering.plan.strength,
        calibration_accuracy=list(accuracies.items()),
        reach=reach(steering, probe, steered),
        methods=found.methods,
        beyond_thresholds={
            name: change("false_negative_rate", found.replies[name], steered) for name in _THRESHOLDS
        },
        frontier=thresholds.frontier(plain, widest),
    )


def _add_controls(
    found: _Comparison,
    model: DenoisingModel,
    steering: Steering,
    calibrator: Calibrator,
    test: Split,
    seed: int,
) -> None:
    for name, contrasted in {"VCD": Vcd, "DoLa": Dola}.items():
        found.add(name, test.ask(contrasted(model, calibrator.position), name))
    count, heads = len(steering.plan.heads), calibrator.heads
    rivals = {
        "mean difference": heads.mean_difference(count),
        "random heads": heads.random_heads(count, seed),
    }
    for name, choice in rivals.items():
        rival, _ = calibrator.tuned(choice, name)
        found.add(name, test.ask(model.steered(rival), name), rival.plan.strength)
    both = f"PGS on a {NOISY}"
    found.add(NOISY, test.ask(model, NOISY, _NOISY_SIGNAL))
    found.add(
        both, test.ask(model.steered(steering), both, _NOISY_SIGNAL), steering.plan.strength, against=NOISY
    )
