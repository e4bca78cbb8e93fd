"""lmms-eval's side of the SmolVLM race, run by the Python of its own environment. See docs/validation.md."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import datasets
import lmms_eval.tasks
from lmms_eval.evaluator import simple_evaluate
from lmms_eval.models.chat import huggingface
from transformers import AutoModelForImageTextToText, AutoProcessor

from benchmarks.speed.smolvlm_job import MODEL, NEW_TOKENS, Outcome, questions_in

TASK = "pope_local"


def write_task(folder: Path) -> None:
    """Its own POPE task, on a local table with the columns of the hub's."""
    table = folder / "pope.parquet"
    rows = [row | {"image": {"bytes": Path(row["image"]).read_bytes()}} for row in questions_in(folder)]
    datasets.Dataset.from_list(rows).cast_column("image", datasets.Image()).to_parquet(table)
    task = {
        "include": str(Path(lmms_eval.tasks.__file__).parent / "pope" / "pope.yaml"),
        "task": TASK,
        "dataset_path": "parquet",
        "dataset_kwargs": {"data_files": {"test": str(table)}},
    }
    (folder / f"{TASK}.yaml").write_text(json.dumps(task))


def load_network(name: str, device_map: str, **_: Any) -> Any:
    return AutoModelForImageTextToText.from_pretrained(name, device_map=device_map, dtype="float32")


class ImagesOnly:
    """The processor, without the empty lists of audio and video that it would refuse."""

    def __init__(self) -> None:
        self._processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
        self._processor.tokenizer.padding_side = "left"  # or a batch's shorter prompts get other replies

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name)

    def __call__(self, audios: list[Any], videos: list[Any], **inputs: Any) -> Any:
        return self._processor(**inputs)


def main(folder: Path, batch_size: int) -> None:
    write_task(folder)
    with patch.object(huggingface, "AutoModel", SimpleNamespace(from_pretrained=load_network)):
        adapter = huggingface.Huggingface(MODEL, device="cpu", device_map="cpu", batch_size=batch_size)
    adapter.processor = ImagesOnly()
    outcome, answer = Outcome(version=version("lmms-eval")), adapter.generate_until

    def timed(requests: list[Any]) -> list[Any]:
        with outcome.measuring(adapter.model):
            return answer(requests)

    adapter.generate_until = timed
    results = simple_evaluate(
        adapter,
        tasks=[TASK],
        task_manager=lmms_eval.tasks.TaskManager(include_path=str(folder), include_defaults=False),
        gen_kwargs=f"max_new_tokens={NEW_TOKENS}",
        bootstrap_iters=0,
    )
    samples = sorted(results["samples"][TASK], key=lambda sample: sample["doc_id"])
    outcome.prompts = [sample["arguments"][0] for sample in samples]
    outcome.replies = [sample["filtered_resps"][0] for sample in samples]
    outcome.save(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
