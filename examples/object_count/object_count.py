"""Object count: asked how many of a thing the image holds, does the model give the number?"""

import re

from pydantic import BaseModel

from reliability_suite import probes, stats


class CountingSettings(probes.ProbeSettings):
    questions: probes.ConfigPath | None = None  # JSON Lines; without them the dimension is off


class Row(BaseModel):
    image: str
    prompt: str
    count: int


class CountCase(probes.Case):
    count: int


class CountItem(CountCase, probes.Item):
    said: int | None


class Counting(probes.Probe[CountCase, CountItem]):
    name, title, scores_traces = "object_count", "Object count", False

    def __init__(self, settings: CountingSettings) -> None:
        super().__init__(settings)
        self.path = settings.questions
        self.specs = {
            "accuracy": probes.MetricSpec("Counts that are right", probes.Limit(min=0.8), rule_out=0.05),
            "invalid_rate": probes.invalid_rate("Replies without a number"),
        }

    def cases(self, sample: probes.Sample) -> probes.Cases[CountCase]:
        rows = [row for _, row in probes.checked_rows(self.path, Row)]
        drawn = []
        for number in sample.shuffled(range(len(rows)))[: sample.limit]:
            row = rows[number]
            image = sample.image(self.path.parent / row.image)
            drawn.append(CountCase.about(image, id=str(number), prompt=row.prompt, count=row.count))
        return probes.Cases(drawn, full_size=len(rows), content_hash=probes.hash_file(self.path))

    def score(self, case: CountCase, reply: probes.Reply) -> CountItem:
        number = re.search(r"\d{1,9}", probes.own_turn(reply.text))
        said = int(number[0]) if number else None
        fault = None if said == case.count else f"said {said}; there are {case.count}"
        return CountItem.of(case, reply, said=said, fault=fault)

    def aggregate(self, items: list[CountItem]) -> probes.Measurement:
        images = [item.image_hash for item in items]  # intervals are clustered by image
        right, unread = [not item.fault for item in items], [item.said is None for item in items]
        estimates = {
            "accuracy": (stats.ratio(right, 1, images), [item for item in items if item.fault]),
            "invalid_rate": (stats.ratio(unread, 1, images), [item for item in items if item.said is None]),
        }
        return self.measurement(items, estimates)


DIMENSION = probes.Dimension(
    name="object_count",
    settings=CountingSettings,
    scorers=lambda settings, context: [Counting(settings)] if settings.questions else [],
    item=CountItem,
    optional=True,
)
