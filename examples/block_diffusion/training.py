"""Training with transformers' Trainer, and saving checkpoints that describe themselves."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from objective import DESCRIPTION, END_TOKEN, MASK_TOKEN, BlockDiffusion, in_whole_blocks
from samples import Sample, has_fast_bfloat16
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor, Trainer, TrainingArguments

LEARNING_RATE = 3e-4
SAMPLES_PER_STEP = 4
CHECKPOINTS = 3


class OneDevice(TrainingArguments):
    """A forward pass takes one sample, so there is no batch to spread over several GPUs."""

    @property
    def n_gpu(self) -> int:
        return min(1, super().n_gpu)


class ConversionTrainer(Trainer):
    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Every checkpoint is an ordinary model folder, with its processor."""
        self.model.merged().save_pretrained(output_dir)
        self.processing_class.save_pretrained(output_dir)


def collate(batch: Sequence[Sample], end_id: int) -> dict[str, Tensor]:
    (sample,) = batch
    prompt, reply = torch.tensor(sample.prompt), torch.tensor(in_whole_blocks(sample.reply, end_id))
    return {"features": sample.features, "prompt": prompt, "reply": reply}


def optimizer_for(model: BlockDiffusion) -> torch.optim.Optimizer:
    decoder = [weight for weight in model.network.parameters() if weight.requires_grad]
    # The mask's embedding starts from nothing, so it learns faster.
    groups: Any = [{"params": decoder}, {"params": [model.mask_embedding], "lr": 10 * LEARNING_RATE}]
    return torch.optim.AdamW(groups, lr=LEARNING_RATE, weight_decay=0, fused=True)


def train(parent: str, samples: Sequence[Sample], out: Path, steps: int, seed: int) -> None:
    processor = AutoProcessor.from_pretrained(parent)
    processor.image_processor.do_image_splitting = False
    vocabulary = processor.tokenizer.get_vocab()
    # At these lengths, eager attention trains faster on a CPU than sdpa does.
    network = AutoModelForImageTextToText.from_pretrained(
        parent, dtype=torch.float32, attn_implementation="eager"
    )
    network.config.diffusion = DESCRIPTION
    network.generation_config.eos_token_id = vocabulary[END_TOKEN]

    arguments = OneDevice(
        output_dir=str(out / "checkpoints"),
        max_steps=steps,
        per_device_train_batch_size=1,  # samples differ in length, and padding would waste much of the work
        gradient_accumulation_steps=SAMPLES_PER_STEP,
        warmup_steps=steps // 20,
        bf16=has_fast_bfloat16(),
        use_cpu=not torch.cuda.is_available(),
        save_steps=math.ceil(steps / CHECKPOINTS),
        save_only_model=True,
        logging_steps=10,
        remove_unused_columns=False,
        report_to="none",
        seed=seed,
    )
    model = BlockDiffusion(network, vocabulary[MASK_TOKEN]).to(arguments.device)
    trainer = ConversionTrainer(
        model=model,
        args=arguments,
        train_dataset=samples,
        data_collator=partial(collate, end_id=vocabulary[END_TOKEN]),
        processing_class=processor,
        optimizers=(optimizer_for(model), None),
    )
    trainer.train()
    trainer.save_model(str(out / "model"))
