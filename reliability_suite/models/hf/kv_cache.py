"""A KV cache with a fixed column for each token, which passes over any of its rows write into."""

from typing import Any

from torch import Tensor
from transformers import DynamicCache

from reliability_suite.models.decoder import KeysAndValues


class ColumnCache(DynamicCache):  # type: ignore[misc]
    """Before a pass, `aim` it. Whatever the pass writes may be written over by the next."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self._size = rows, columns
        self.stored: dict[int, KeysAndValues] = {}  # by layer

    def aim(self, rows: Tensor | slice, start: int) -> None:
        self._rows, self._start = rows, start

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._start

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *_: Any, **__: Any
    ) -> KeysAndValues:
        rows, columns = self._size
        if layer_idx not in self.stored:
            keys, values = (
                new.new_zeros(rows, new.shape[1], columns, new.shape[3]) for new in (key_states, value_states)
            )
            self.stored[layer_idx] = keys, values
        keys, values = self.stored[layer_idx]
        taken = self._rows.to(keys.device) if isinstance(self._rows, Tensor) else self._rows
        end = self._start + key_states.shape[2]
        keys[taken, :, self._start : end], values[taken, :, self._start : end] = key_states, value_states
        return keys[taken, :, :end], values[taken, :, :end]
