"""Our side of the SmolVLM race, in a process of its own so that its peak memory is its own."""

import sys
from pathlib import Path

from benchmarks.speed.smolvlm_job import MODEL, NEW_TOKENS, Outcome, questions_in
from reliability_suite import Decoding, load_model
from reliability_suite.common.prompts import fill
from reliability_suite.dimensions.pope.probe import PopeSettings


def main(folder: Path) -> None:
    questions = questions_in(folder)
    model = load_model(MODEL, device="cpu", dtype="float32", processor={"do_image_splitting": False})
    outcome = Outcome([fill(PopeSettings().prompt, question=row["question"]) for row in questions])
    requests = zip([row["image"] for row in questions], outcome.prompts, strict=True)
    with outcome.measuring(model.network):
        outcome.replies = [trace.text for trace in model.generate(requests, Decoding(length=NEW_TOKENS))]
    outcome.save(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
