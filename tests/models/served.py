"""A model with no tokenizer and no torch, as one behind a server would be."""

from reliability_suite import Model, Trace


class AlwaysYes(Model):
    family = "served"
    why_unrecorded = "the server sends text alone"

    def stream(self, requests):
        for request in requests:
            yield {request: Trace(text="A red circle." if request.decoding.length > 16 else "Yes")}


def always_yes():
    return AlwaysYes("always yes")
