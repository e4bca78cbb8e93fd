"""Where the model runs when several processes share a machine."""

from functools import cached_property

from reliability_suite.config import ModelSettings
from reliability_suite.models import Model, open_model


class Placement:
    def __init__(self, settings: ModelSettings, processes: int) -> None:
        self._settings, self._processes = settings, processes
        self._gpu: int | None = None

    @cached_property
    def gpus(self) -> list[int]:
        """Those to share out. A process that is alone needs none assigned, and may spread over them all."""
        from reliability_suite.models.devices import usable_gpus

        return usable_gpus(self._settings.device) if self._processes > 1 else []

    def move_to(self, gpu: int) -> None:
        from reliability_suite.models.devices import make_current

        make_current(gpu)
        self._gpu = gpu

    def share_cores(self) -> None:
        from reliability_suite.models.devices import share_cores

        share_cores(self._processes)

    def open(self) -> Model:
        from reliability_suite.models.factory import names_a_factory

        source, options = self._settings.source, self._settings.options
        # A factory may take no `device`. Its plain "cuda" is the current GPU.
        if self._gpu is not None and not names_a_factory(source):
            options = options.model_copy(update={"device": f"cuda:{self._gpu}"})
        return open_model(source, options)
