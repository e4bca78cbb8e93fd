"""Training samples: the parent's own captions, and yes/no questions from the annotations."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import cast

import torch
from objective import END_TOKEN, MASK_TOKEN
from PIL import Image, ImageOps
from questions import pope_questions
from torch import Tensor
from tqdm import tqdm

from reliability_suite import Decoding, load_model
from reliability_suite.common.prompts import fill
from reliability_suite.data.coco import CocoImage
from reliability_suite.data.images import ImageFile
from reliability_suite.dimensions.chair.probe import ChairSettings
from reliability_suite.dimensions.dynahall.probe import Prompts
from reliability_suite.dimensions.pope.probe import PopeSettings
from reliability_suite.dimensions.pope.questions import SPLITS
from reliability_suite.errors import ModelError
from reliability_suite.models.hf.image_features import Preprocessed
from reliability_suite.models.hf.model import HFModel
from reliability_suite.models.images import ImageInMemory

CAPTION_PROMPTS = (
    ChairSettings().prompt,
    "Describe the image in detail.",
    "Describe this photograph.",
    "Describe what you see.",
)
QUESTION_PROMPTS = (PopeSettings().prompt, Prompts().yes_no)
CAPTION_TOKENS = 96
CROP = 0.7  # of each side
IMAGES_AT_ONCE = 4


@dataclass(frozen=True)
class Sample:
    image_id: int
    features: Tensor  # [image tokens, width]; the tower and the connector are frozen, so they run once
    prompt: list[int]
    reply: list[int]  # without the end token


def has_fast_bfloat16() -> bool:
    """Without hardware support, bfloat16 is much slower than float32."""
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def load_teacher(parent: str) -> HFModel:
    dtype = "bfloat16" if has_fast_bfloat16() else "float32"
    teacher = cast(HFModel, load_model(parent, dtype=dtype, processor={"do_image_splitting": False}))
    for token in (MASK_TOKEN, END_TOKEN):
        if token not in teacher.processor.tokenizer.get_vocab():
            raise ModelError(f"{parent} has no token {token}; this example converts SmolVLM models")
    # The tower is the slowest part, and a view's caption and its samples need the same features.
    encode = teacher.encode_image
    remembered = lru_cache(2 * IMAGES_AT_ONCE)(lambda image: encode(image.pixels))
    vars(teacher)["encode_image"] = lambda image: remembered(ImageInMemory.of(image))
    return teacher


def make_samples(
    teacher: HFModel, images: Sequence[CocoImage], categories: Collection[str], seed: int
) -> list[Sample]:
    rng, samples = random.Random(seed), []
    questions = _questions(teacher, images, categories, rng, seed)
    for start in tqdm(range(0, len(images), IMAGES_AT_ONCE), desc="Captioning", unit="batch"):
        views = [
            (image, view, questions[image.path.name] if whole else [])
            for image in images[start : start + IMAGES_AT_ONCE]
            for view, whole in zip(_views(image, rng), (True, False), strict=True)
        ]
        requests = [(view, prompt) for _, view, _ in views for prompt in CAPTION_PROMPTS]
        traces = iter(teacher.generate(requests, Decoding(length=CAPTION_TOKENS, temperature=0.6, seed=seed)))
        for image, view, asked in views:
            captions = [(text, _sentences(teacher, next(traces).token_ids)) for text in CAPTION_PROMPTS]
            samples += _about(teacher, image.id, view, [*captions, *asked])
    return samples


def _questions(
    teacher: HFModel, images: Sequence[CocoImage], categories: Collection[str], rng: random.Random, seed: int
) -> dict[str, list[tuple[str, list[int]]]]:
    """Each image's prompts and replies, by its file name. The images take POPE's three splits in turn."""
    split_of = {image.path.name: SPLITS[index % len(SPLITS)] for index, image in enumerate(images)}
    asked: dict[str, list[tuple[str, list[int]]]] = {name: [] for name in split_of}
    for split in SPLITS:
        for question in pope_questions(images, categories, split, seed):
            if split_of[question.image] == split:
                prompt = fill(rng.choice(QUESTION_PROMPTS), question=question.text)
                asked[question.image].append((prompt, teacher.token_ids(f" {question.label.title()}.")))
    return asked


def _views(image: CocoImage, rng: random.Random) -> tuple[Image.Image, Image.Image]:
    """The photograph, and a mirrored crop of it, which the parent describes differently."""
    whole = ImageFile.checked(image.path).load()
    left, top = (rng.uniform(0, 1 - CROP) * side for side in whole.size)
    crop = whole.crop((left, top, left + CROP * whole.width, top + CROP * whole.height))
    return whole, ImageOps.mirror(crop)


def _sentences(teacher: HFModel, tokens: list[int]) -> list[int]:
    """A caption up to its last full stop, since the length limit cuts most of them short."""
    tokens = list(takewhile(lambda token: token not in teacher.end_ids, tokens))
    stops = [index for index, token in enumerate(tokens, 1) if teacher.token_text(token).endswith(".")]
    return tokens[: max(stops, default=len(tokens))]


@torch.no_grad()
def _about(
    teacher: HFModel, image_id: int, view: Image.Image, turns: Sequence[tuple[str, list[int]]]
) -> list[Sample]:
    """The suite renders each prompt, so that training sees the very tokens that a run will send."""
    encoded = teacher.encode_image(view)
    features = encoded.features.pooler_output[0].flatten(end_dim=-2).float().cpu()
    with (encoded.preprocessed or Preprocessed()).reused_by(teacher.processor.image_processor):
        return [Sample(image_id, features, teacher.render(view, text).ids, reply) for text, reply in turns]
