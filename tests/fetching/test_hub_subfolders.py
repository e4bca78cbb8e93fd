from pathlib import Path

from reliability_suite.fetching.hub_models import offer
from reliability_suite.models.checkpoints.checkpoint import Checkpoint


def test_a_processors_sub_folders_are_offered_and_fetched_and_no_others(server, checkpoint):
    for file in ("qformer_tokenizer/vocab.txt", "additional_chat_templates/short.jinja", "onnx/config.json"):
        (checkpoint / file).parent.mkdir()
        (checkpoint / file).write_text(file)
    server.publish_model("lab/demo", checkpoint)

    fetched = Checkpoint("lab/demo")
    assert fetched.digest == Checkpoint(str(checkpoint)).digest
    assert {path.name for path in fetched.folder.iterdir() if path.is_dir()} == {
        "qformer_tokenizer",
        "additional_chat_templates",
    }
    files = filter(Path.is_file, fetched.folder.rglob("*"))
    assert offer("lab/demo").size == sum(path.stat().st_size for path in files)
