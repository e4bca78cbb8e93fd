"""Tiny random checkpoints of the architectures that the papers take as baselines, saved by transformers."""

from typing import NamedTuple

import torch
import transformers as tf

from reliability_suite.common import demo
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.hf.processor import load_processor, without_video

TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{% for part in turn.content %}"
    "{{ SLOT if part.type == 'image' else part.text }}{% endfor %}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
VISION = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
CLIP = VISION | {"model_type": "clip_vision_model", "image_size": 28, "patch_size": 14}
CLIP_PIXELS = {"size": {"shortest_edge": 28}, "crop_size": {"height": 28, "width": 28}}


def _tokenizer(**extra):
    return tf.Qwen2Tokenizer.from_pretrained(
        demo.CHECKPOINT, extra_special_tokens=extra, eos_token="<|im_end|>"
    )


def _text(tokenizer, model_type="llama"):
    ids = {
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        "bos_token_id": None,
    }
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "vocab_size": len(tokenizer)}
    return {"model_type": model_type, "num_attention_heads": 2, "num_key_value_heads": 1, **sizes, **ids}


def _template(slot):
    return TEMPLATE.replace("SLOT", repr(slot))


def _llava_parts(image_processor, processor_class, config_class, text=(), **config):
    tokenizer = _tokenizer(image_token="<image>")
    processor = processor_class(
        image_processor,
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>"),
    )
    return processor, config_class(
        vision_config=dict(CLIP),
        text_config=_text(tokenizer) | dict(text),
        image_token_index=tokenizer.image_token_id,
        **config,
    )


def llava(**text):
    return _llava_parts(tf.CLIPImageProcessorPil(**CLIP_PIXELS), tf.LlavaProcessor, tf.LlavaConfig, text)


def llava_next():
    grids = {"image_grid_pinpoints": [[28, 56], [56, 28], [56, 56]]}
    pixels = tf.LlavaNextImageProcessorPil(**CLIP_PIXELS, **grids)
    return _llava_parts(pixels, tf.LlavaNextProcessor, tf.LlavaNextConfig, **grids)


def idefics3():
    """SmolVLM's architecture. It splits an image into tiles."""
    tokenizer = _tokenizer(
        image_token="<image>", around="<fake_token_around_image>", end="<end_of_utterance>"
    )
    pixels = tf.Idefics3ImageProcessorPil(size={"longest_edge": 56}, max_image_size={"longest_edge": 28})
    processor = tf.Idefics3Processor(pixels, tokenizer, image_seq_len=4, chat_template=_template("<image>"))
    return processor, tf.Idefics3Config(
        vision_config=VISION | {"image_size": 28, "patch_size": 7},
        text_config=_text(tokenizer),
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )


def instructblip():
    tokenizer = _tokenizer()
    pixels = tf.BlipImageProcessorPil(size={"height": 28, "width": 28})
    processor = tf.InstructBlipProcessor(pixels, tokenizer, _tokenizer(), num_query_tokens=3)
    return processor, tf.InstructBlipConfig(
        vision_config=VISION | {"image_size": 28, "patch_size": 14},
        qformer_config=VISION | {"vocab_size": len(tokenizer), "encoder_hidden_size": 16},
        text_config=_text(tokenizer),
        num_query_tokens=3,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )


def qwen2_5_vl():
    tokenizer = _tokenizer(image_token="<|image_pad|>", video_token="<|video_pad|>", start="<|vision_start|>")
    pixels = tf.Qwen2VLImageProcessorPil(min_pixels=784, max_pixels=12544)
    template = _template("<|vision_start|><|image_pad|>")
    processor = without_video(tf.Qwen2_5_VLProcessor)(pixels, tokenizer, chat_template=template)
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}}
    return processor, tf.Qwen2_5_VLConfig(
        text_config=_text(tokenizer, "qwen2_5_vl_text") | rope,
        vision_config={
            "depth": 1,
            "hidden_size": 16,
            "intermediate_size": 24,
            "num_heads": 2,
            "out_hidden_size": 32,
        },
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        vision_start_token_id=tokenizer.convert_tokens_to_ids("<|vision_start|>"),
    )


def internvl():
    names = {
        "start_image": "<img>",
        "end_image": "</img>",
        "context_image": "<IMG_CONTEXT>",
        "video": "<video>",
    }
    tokenizer = _tokenizer(**{f"{role}_token": token for role, token in names.items()})
    pixels = tf.GotOcr2ImageProcessorPil(size={"height": 28, "width": 28}, max_patches=3)
    processor = without_video(tf.InternVLProcessor)(
        pixels, tokenizer, image_seq_length=1, chat_template=_template("<IMG_CONTEXT>")
    )
    return processor, tf.InternVLConfig(
        vision_config=VISION | {"image_size": 28, "patch_size": 14},
        text_config=_text(tokenizer, "qwen2"),
        image_token_id=tokenizer.context_image_token_id,
        image_seq_length=1,
    )


def qwen3_vl():
    """Its tower also feeds the decoder's first layers."""
    processor, older = qwen2_5_vl()
    text = older.text_config.to_dict() | {"model_type": "qwen3_vl_text", "head_dim": 16}
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 24, "num_heads": 2, "out_hidden_size": 32}
    ids = {
        name: getattr(older, name) for name in ("image_token_id", "video_token_id", "vision_start_token_id")
    }
    vision |= {"patch_size": 14, "deepstack_visual_indexes": [0], "num_position_embeddings": 16}
    return processor, tf.Qwen3VLConfig(text_config=text, vision_config=vision, **ids)


class GemmaParts(NamedTuple):
    """In place of Gemma4Processor, which insists on audio and video."""

    image_processor: object
    tokenizer: object

    def save_pretrained(self, folder):
        self.tokenizer.save_pretrained(folder)
        self.image_processor.save_pretrained(folder)


def diffusion_gemma():
    names = {
        "image": "<|image|>",
        "boi": "<|image>",
        "eoi": "<image|>",
        "open": "<|channel>",
        "close": "<channel|>",
    }
    names |= {"audio": "<|audio|>", "boa": "<|audio>", "eoa": "<audio|>"}
    tokenizer = _tokenizer(**{f"{role}_token": token for role, token in names.items()})
    pixels = tf.Gemma4ImageProcessorPil(patch_size=4, pooling_kernel_size=2, max_soft_tokens=70)
    tokenizer.chat_template = _template("<|image|>")
    text = _text(tokenizer, "diffusion_gemma_text") | {
        "head_dim": 16,
        "global_head_dim": 16,
        "num_global_key_value_heads": 1,
        "layer_types": ["sliding_attention", "full_attention"],
        "sliding_window": 128,
        "num_experts": 4,
        "top_k_experts": 2,
        "moe_intermediate_size": 16,
        "use_bidirectional_attention": "vision",
    }
    vision = VISION | {
        "model_type": "gemma4_vision",
        "num_key_value_heads": 2,
        "head_dim": 8,
        "patch_size": 4,
    }
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("image", "boi", "eoi")}
    vision |= {"pooling_kernel_size": 2, "position_embedding_size": 64}
    config = tf.DiffusionGemmaConfig(text_config=text, vision_config=vision, canvas_length=8, **ids)
    return GemmaParts(pixels, tokenizer), config


def save(build, folder):
    processor, config = build()
    torch.manual_seed(0)
    network = tf.AutoModelForImageTextToText.from_config(config)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if "norm" not in name.lower():
                parameter.normal_(std=0.3)
    if build is not diffusion_gemma:
        network.generation_config.update(repetition_penalty=5.0, do_sample=True)  # must have no effect on us
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def processor_of(folder):
    return load_processor(Checkpoint(str(folder)), tf.AutoConfig.from_pretrained(folder))
