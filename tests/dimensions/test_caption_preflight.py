"""Which first captions draw the preflight's warning."""

import json

import pytest

from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.chair.probe import Chair, ChairSettings

CHAIR = Chair(ChairSettings(), DataSettings())


@pytest.mark.parametrize(
    "caption",
    [
        "The image depicts a quiet street lined with old buildings under a cloudy sky.",
        "The image depicts a a room room with white walls, and light- color floor",
        "An iPhone on a shelf.",
        "Snowy mountain landscape.",
        "<think>zzzz zzzz zzzz zzzz zzzz zzzz</think>A field of grass.",
        "dog, frisbee, grass",
    ],
)
def test_a_readable_caption_need_not_name_an_object(caption):
    assert CHAIR.makes_sense(caption, "")


@pytest.mark.parametrize(
    "caption",
    [
        "",
        " ...",
        "<|im_end|>",
        "the the the the",
        "of the and a in is to with",
        "A dog on a " * 12,
        "The image shows a" + "aaaa" * 40,
        "DDoenD Is or Isird squpp gre? andndowilpfulAtencei captionghWha",
        "Xqzt vbnm plk.",
        "pewterInd valve}] osmosisBay quorum ]( fjordlet",
        "pewterInd valve}] osmosisBay giraffe quorum ]( fjordlet Tariff gleaned upwardsome kiln Ninthly",
    ],
)
def test_empty_looping_and_random_captions_are_unreadable(caption):
    assert not CHAIR.makes_sense(caption, "")


@pytest.mark.slow
def test_real_captions_are_readable(real_data):
    files = (real_data / "chair" / "oracle").glob("*.jsonl")
    captions = [json.loads(line)["caption"] for file in files for line in file.read_text().splitlines()]
    assert len(captions) > 1000
    assert [caption for caption in captions if not CHAIR.makes_sense(caption, "")] == []
