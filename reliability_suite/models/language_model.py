"""A small causal language model, which gives each token of a text its surprisal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from reliability_suite.errors import ModelError, first_line
from reliability_suite.models.checkpoints.state_dict import check_none_missing
from reliability_suite.models.hf.network import loading_quietly

_TOKENS_AT_ONCE = 1024  # in a batch, and so in one text

Scored = tuple[list[int], list[float]]  # where each token ends in the text, and its surprisal in nats


class LanguageModel:
    """It runs on the CPU in float32, so that it takes no GPU memory and scores alike on every machine."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        try:
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            with loading_quietly():
                self._network, report = AutoModelForCausalLM.from_pretrained(
                    folder,
                    dtype=torch.float32,
                    attn_implementation="sdpa",  # a config could name a kernel on the hub
                    trust_remote_code=False,
                    use_kernels=False,
                    output_loading_info=True,
                )
        except Exception as error:  # each library has errors of its own
            cause = first_line(error)
            raise ModelError(f"{folder} is not a causal language model that loads: {cause}") from None
        check_none_missing(report["missing_keys"], str(folder))

    def surprisals(self, prefix: str, texts: Sequence[str]) -> Iterator[dict[str, Scored]]:
        """A batch at a time. Each text follows the prefix, which is not scored."""
        most = min(_TOKENS_AT_ONCE, getattr(self._network.config, "max_position_embeddings", _TOKENS_AT_ONCE))
        encoded = self._tokenizer(
            [prefix + text for text in texts], truncation=True, max_length=most, return_offsets_mapping=True
        )
        waiting = sorted(range(len(texts)), key=lambda row: -len(encoded.input_ids[row]))
        while waiting:
            size = _TOKENS_AT_ONCE // len(encoded.input_ids[waiting[0]])
            rows, waiting = waiting[:size], waiting[size:]
            batch = {}
            for row, losses in zip(rows, self._losses([encoded.input_ids[row] for row in rows]), strict=True):
                ends = (end - len(prefix) for _, end in encoded.offset_mapping[row][1:])
                own = [(end, round(loss, 3)) for end, loss in zip(ends, losses, strict=False) if end > 0]
                batch[texts[row]] = [end for end, _ in own], [loss for _, loss in own]
            yield batch

    @torch.inference_mode()
    def _losses(self, rows: Sequence[list[int]]) -> list[list[float]]:
        # Padding comes last, where no scored token sees it.
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
        logits = self._network(ids, use_cache=False).logits[:, :-1]
        losses = logits.logsumexp(-1) - logits.gather(-1, ids[:, 1:, None])[..., 0]
        if not losses.isfinite().all():
            raise ModelError("the fluency model's logits are NaN")
        return losses.tolist()
