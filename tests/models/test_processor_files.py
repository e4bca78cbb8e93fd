"""The sub-folders that a processor reads are part of the checkpoint."""

import shutil
from pathlib import Path

import pytest

from reliability_suite.common.hashing import hash_file, hash_values
from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.hf.processor import load_processor
from tests.models import stock_models
from tests.support import edit_json


def digest(folder):
    return Checkpoint(str(folder)).digest


@pytest.mark.parametrize("file", ["qformer_tokenizer/vocab.json", "additional_chat_templates/default.jinja"])
def test_a_processors_sub_folder_is_hashed_beside_the_files_of_the_same_name(checkpoint, file):
    digests = {digest(checkpoint)}
    (checkpoint / file).parent.mkdir()
    for changed, text in ((file, "1"), (file, "2"), ("vocab.json", "3")):
        (checkpoint / changed).write_text(text)
        digests.add(digest(checkpoint))
    assert len(digests) == 4


def test_other_sub_folders_leave_the_hash_to_the_folders_own_files(checkpoint):
    own = {path.name: hash_file(path) for path in checkpoint.iterdir()}
    (checkpoint / "old_tokenizer").mkdir()
    (checkpoint / "old_tokenizer/vocab.json").write_text("{}")
    assert digest(checkpoint) == hash_values([own])


def test_instructblips_second_tokenizer_is_never_replaced_by_the_first():
    processor, config = stock_models.instructblip()
    processor.save_pretrained(base := Path("base"))
    edit_json(base / "qformer_tokenizer/tokenizer_config.json", model_max_length=77)
    own = Path(shutil.copytree(base, "own", ignore=shutil.ignore_patterns("qformer_tokenizer")))

    with pytest.raises(ModelError, match=r"qformer_tokenizer/tokenizer\.json is missing.*--base"):
        load_processor(Checkpoint(str(own)), config)
    loaded = load_processor(Checkpoint(str(own), str(base)), config)
    assert loaded.qformer_tokenizer.model_max_length == 77
