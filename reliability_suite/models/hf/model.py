"""What the models that transformers runs share: strict loading, prompts, and one encoding per image."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from PIL import Image
from torch import Tensor

from reliability_suite.common.validation import suggestion
from reliability_suite.errors import ModelError, ReliabilityError, SettingsError
from reliability_suite.models.base import Rendered
from reliability_suite.models.chat import ControlTokens, conversation, fill_template
from reliability_suite.models.hf.image_features import FeatureCache, Preprocessed
from reliability_suite.models.hf.network import Architecture, load_network, unwrapped_network
from reliability_suite.models.hf.processor import load_processor
from reliability_suite.models.memory import ran_out
from reliability_suite.models.stored import StoredModel, check_context

_EDGES = {"min_pixels": "shortest_edge", "max_pixels": "longest_edge"}


@contextmanager
def wrap_hf_errors(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers has no error class of its own
        if isinstance(error, ReliabilityError) or ran_out(error):
            raise
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        raise ModelError(f"transformers cannot {action}: {cause}") from error


class EncodedImage(NamedTuple):
    pixels: Image.Image
    features: Any = None  # None where the tower reads the prompt too
    preprocessed: Preprocessed | None = None  # kept where prompts share prefixes


class HFModel(StoredModel):
    architecture = Architecture()
    system_prompt: str | None = None  # unless the options give one

    def token_text(self, token_id: int) -> str:
        return self.processor.tokenizer.decode([token_id])

    def token_ids(self, text: str) -> list[int]:
        return self.processor.tokenizer.encode(text, add_special_tokens=False)

    def _implementation(self) -> object:
        import transformers

        # Image processors resize differently once torchvision is installed.
        return transformers.__version__, transformers.utils.is_torchvision_available()

    def _prepare(self) -> None:
        with wrap_hf_errors(f"load {self.checkpoint.folder}"):
            self.config = self.architecture.config(self.checkpoint.config_file.parent)
            self.processor = self._load_processor()
            tokenizer = self.processor.tokenizer
            self._controls = ControlTokens(tokenizer)
        tokenizer.padding_side = "right" if self.config.is_encoder_decoder else "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

        known = self.processor.image_processor.valid_kwargs.__annotations__
        for name in self.options.processor:
            if name not in known:
                raise SettingsError(f"model.processor: unknown key {name!r}; {suggestion(name, known)}")
        if self.options.system_prompt is not None and not self.processor.chat_template:
            raise SettingsError(f"model.system_prompt is set, but {self.name} has no chat template")

    def _load_processor(self) -> Any:
        return load_processor(self.checkpoint, self.config)

    def _load(self) -> None:
        with wrap_hf_errors(f"load {self.checkpoint.folder}"):
            self.network = self._load_network()
        # A class that cannot generate has no generation config.
        ends = getattr(self.network, "generation_config", self.config.get_text_config()).eos_token_id
        ends = ends if isinstance(ends, list) else [ends]
        self.end_ids = sorted({*ends, self.processor.tokenizer.eos_token_id} - {None})
        self._features = FeatureCache(self.network)

    def _load_network(self) -> Any:
        if self._live is not None:
            return unwrapped_network(self._live)
        return load_network(self.checkpoint, self.architecture, str(self.options.device), self.dtype)

    def render(self, image: Image.Image, prompt: str) -> Rendered:
        with wrap_hf_errors(f"prepare a prompt for {self.name}"):
            ids = self._processed([image], [prompt])["input_ids"][0].tolist()
            template = self._templated("{prompt}")
        image_id = getattr(self.config, "image_token_id", -1)
        return Rendered(template, ids, ids.count(image_id), (image_id,))

    def encode_image(self, image: Image.Image) -> Any:
        if not self._features.available:
            return EncodedImage(image)
        self.image_encodings += 1
        return EncodedImage(image, self._features.encode(self._inputs([image], ["?"])))

    def _generate(self, images: Sequence[EncodedImage], prompts: Sequence[str], **settings: Any) -> Tensor:
        """The ids that `generate` adds to the prompts."""
        pixels, features, _ = zip(*images, strict=True)
        self.image_encodings += not self._features.available
        with wrap_hf_errors("run it"):
            inputs = self._inputs(pixels, prompts)
            width = inputs["input_ids"].shape[1]
            check_context(width, settings["max_new_tokens"], self.context)
            with self._features.supplying(features):
                return self.network.generate(**inputs, **settings, return_dict_in_generate=False)[:, width:]

    @property
    def context(self) -> int | None:
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def _reply_text(self, ids: list[int]) -> str:
        return self.processor.tokenizer.decode(
            ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _inputs(self, images: Sequence[Image.Image], prompts: Sequence[str]) -> Mapping[str, Tensor]:
        return self._processed(images, prompts).to(self.network.device, dtype=self.dtype)

    def _processed(self, images: Sequence[Image.Image], prompts: Sequence[str]) -> Any:
        texts = [self._templated(prompt) for prompt in prompts]
        start = self.processor.tokenizer.bos_token
        return self.processor(
            text=texts,
            images=[[image] for image in images] if self.processor.chat_template else list(images),
            add_special_tokens=not (start and texts[0].startswith(start)),
            padding=True,
            return_tensors="pt",
            **self._image_settings(),
        )

    def _image_settings(self) -> Mapping[str, Any]:
        """Qwen's pixel limits go as a `size`, since its image processor cannot take one of them alone."""
        settings = {**self._pixel_limits(), **self.options.processor}
        limits = {edge: settings.pop(name) for name, edge in _EDGES.items() if name in settings}
        if limits and "size" not in settings:
            size = self.processor.image_processor.size
            settings["size"] = {edge: size[edge] for edge in _EDGES.values()} | limits
        return settings

    def _pixel_limits(self) -> Mapping[str, int]:
        """A family's own, in place of those in the processor's file."""
        return {}

    def _templated(self, prompt: str) -> str:
        prompt, system = self._controls.escape(prompt), self.options.system_prompt
        if (template := self.options.template) is not None:
            return fill_template(template, image=str(self.processor.image_token), prompt=prompt)
        return self._chat(prompt, self.system_prompt if system is None else self._controls.escape(system))

    def _chat(self, prompt: str, system_prompt: str | None) -> str:
        if not self.processor.chat_template:
            return prompt
        turns = conversation(prompt, system_prompt)
        return self.processor.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
