"""Resizing and normalising an image once, though a processor asks for that with every prompt."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Preprocessed:
    """What the image processor made of one image."""

    def __init__(self) -> None:
        self._output: Any = None

    @contextmanager
    def reused_by(self, image_processor: Any) -> Iterator[None]:
        preprocess = image_processor.preprocess

        def once(*arguments: Any, **options: Any) -> Any:
            if self._output is None:
                self._output = preprocess(*arguments, **options)
            return copy.copy(self._output)  # processors remove keys from it

        image_processor.preprocess = once
        try:
            yield
        finally:
            del image_processor.preprocess
