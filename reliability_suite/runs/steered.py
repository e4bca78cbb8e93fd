"""How much of a steered run was really steered."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from reliability_suite.probes.base import AnyProbe
from reliability_suite.probes.items import Item
from reliability_suite.results import Reach, SteeringRecord

if TYPE_CHECKING:
    from reliability_suite.models.steering import Steering


def steering_record(steering: "Steering", replies: Mapping[AnyProbe, Sequence[Item]]) -> SteeringRecord:
    plan = steering.plan
    return SteeringRecord(
        digest=steering.digest,
        position=plan.position,
        strength=plan.strength,
        heads=plan.heads,
        reach={probe.name: reach(steering, probe, items) for probe, items in replies.items()},
    )


def reach(steering: "Steering", probe: AnyProbe, items: Sequence[Item]) -> Reach:
    steered = [trace for item in items if (trace := item.trace) and trace.steered and trace.steered.passes]
    form, seen = probe.answer_format, set(steering.plan.calibration_images)
    loci = [form.locus(trace.text, trace.spans) for trace in steered] if form else []
    return Reach(
        steered=len(steered) / len(items),
        at_locus=loci.count(steering.plan.position) / len(items) if form else None,
        on_calibration_images=sum(item.image_hash in seen for item in items) / len(items),
    )
