"""Autoregressive image-text models, run by transformers and recorded like any other."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from PIL import Image
from torch import Tensor

from reliability_suite.errors import ModelError, ReliabilityError, SettingsError
from reliability_suite.models.base import Model, Row
from reliability_suite.models.chat import conversation
from reliability_suite.models.image_features import FeatureCache
from reliability_suite.models.stock_processor import load_processor
from reliability_suite.models.weights import check_none_missing, check_shards_open
from reliability_suite.sampling import Decoding, ResolvedDecoding, Task, Trace
from reliability_suite.sampling.next_token import NextToken
from reliability_suite.sampling.text import Detokenizer
from reliability_suite.validation import suggestion

if TYPE_CHECKING:
    from transformers import BatchFeature

_ONE_BY_ONE = Decoding(order="left_to_right", schedule="even")
_TOKEN_ROLES = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")


class Autoregressive(Model):
    family = "autoregressive"
    defaults: ClassVar[Mapping[Task, Decoding]] = {
        "short_answer": Decoding(length=16).over(_ONE_BY_ONE),
        "caption": Decoding(length=128).over(_ONE_BY_ONE),
    }

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

        # A diffusion model that borrows a stock model_type would load, and be decoded the wrong way.
        names = [str(config.get("model_type")), *(config.get("architectures") or [])]
        diffuses = any("diffusion" in name.lower() for name in names)
        return names[0] in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES and not diffuses

    def token_text(self, token_id: int) -> str:
        return self.load().processor.tokenizer.decode([token_id])

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        return {
            "steps": decoding.length,
            "block_length": decoding.length,
            **_ONE_BY_ONE.given(),
            "eos_penalty": 0,
            "prefix_cache": False,
            "pipeline": None,
            "stop": (),
        }

    def _implementation(self) -> object:
        import transformers

        # Image processors resize differently once torchvision is installed.
        return transformers.__version__, transformers.utils.is_torchvision_available()

    def _load(self) -> None:
        from transformers import AutoModelForImageTextToText, GenerationConfig
        from transformers.utils.logging import set_tqdm_hook

        folder = self.checkpoint.folder
        check_shards_open(self.checkpoint)
        # disable=None draws the loading bar on a terminal only, and keeps it out of CI logs.
        hook = set_tqdm_hook(
            lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": None, "leave": False})
        )
        try:
            self.processor = load_processor(folder)
            self._check_processor_options()
            self.network, report = AutoModelForImageTextToText.from_pretrained(
                folder,
                dtype=self.options.dtype,
                device_map=self.options.device,
                trust_remote_code=False,
                output_loading_info=True,
            )
        except (ReliabilityError, torch.OutOfMemoryError):
            raise
        except Exception as error:  # transformers has no error class of its own
            raise ModelError(f"transformers cannot load {folder}: {' '.join(str(error).split())}") from error
        finally:
            set_tqdm_hook(hook)
        check_none_missing(report["missing_keys"], self.checkpoint)

        tokenizer = self.processor.tokenizer
        tokenizer.padding_side = "right" if self.network.config.is_encoder_decoder else "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        # Keep the token ids and drop the checkpoint's sampling settings: `Decoding` alone decides those.
        roles = {role: getattr(self.network.generation_config, role) for role in _TOKEN_ROLES}
        ends = roles["eos_token_id"] if isinstance(roles["eos_token_id"], list) else [roles["eos_token_id"]]
        self.end_ids = sorted({*ends, tokenizer.eos_token_id} - {None})
        roles |= {"eos_token_id": self.end_ids, "pad_token_id": tokenizer.pad_token_id}
        self.network.generation_config = GenerationConfig(**roles, use_cache=True)
        self._features = FeatureCache(self.network)

    def _check_processor_options(self) -> None:
        known = self.processor.image_processor.valid_kwargs.__annotations__
        for name in self.options.processor:
            if name not in known:
                raise SettingsError(f"model.processor: unknown key {name!r}; {suggestion(name, known)}")

    def _encode(self, image: Image.Image) -> tuple[Image.Image, Any]:
        if not self._features.available:
            return image, None
        self.image_encodings += 1
        return image, self._features.encode(self._inputs([image], ["?"]))

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        images, features = zip(*(row.image for row in rows), strict=True)
        if len(rows) > 1 and not self._features.can_join(features):
            return [trace for row in rows for trace in self._decode([row], decoding, watch)]
        self.image_encodings += not self._features.available

        watched = torch.tensor(watch, dtype=torch.long, device=self.network.device)
        chooser = NextToken(decoding, [row.seed for row in rows], self.end_ids, watched)
        try:
            inputs = self._inputs(images, [row.prompt for row in rows])
            with self._features.supplying(features):
                self.network.generate(**inputs, max_new_tokens=decoding.length, logits_processor=[chooser])
        except (ReliabilityError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise ModelError(f"transformers raised {type(error).__name__}: {error}") from error
        return chooser.record.traces(Detokenizer(self._text, self.end_ids), drop_unfilled=True)

    def _text(self, ids: list[int]) -> str:
        return self.processor.tokenizer.decode(
            ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _inputs(self, images: Sequence[Image.Image], prompts: Sequence[str]) -> Mapping[str, Tensor]:
        texts = [self._templated(prompt) for prompt in prompts]
        start = self.processor.tokenizer.bos_token
        inputs: BatchFeature = self.processor(
            text=texts,
            images=[[image] for image in images] if self.processor.chat_template else list(images),
            add_special_tokens=not (start and texts[0].startswith(start)),
            padding=True,
            return_tensors="pt",
            **self.options.processor,
        )
        return inputs.to(self.network.device, dtype=self.network.dtype)

    def _templated(self, prompt: str) -> str:
        system_prompt = self.options.system_prompt
        for token in self.processor.tokenizer.added_tokens_decoder.values():
            if token.special and token.content in f"{system_prompt or ''}\n{prompt}":
                raise SettingsError(
                    f"a prompt holds {token.content}, a control token of {self.checkpoint.name}"
                )
        if self.processor.chat_template:
            turns = conversation(prompt, system_prompt)
            return self.processor.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        if system_prompt is not None:
            raise SettingsError(
                f"model.system_prompt is set, but {self.checkpoint.name} has no chat template"
            )
        return prompt
