"""Where the model runs when several processes share a machine."""

import os
from functools import cached_property

from reliability_suite.common.endpoint_settings import is_url
from reliability_suite.config import ModelSettings
from reliability_suite.models import Model, ModelOptions, open_model
from reliability_suite.models.loading import names_a_factory


class Placement:
    def __init__(self, settings: ModelSettings, processes: int) -> None:
        self._settings = settings
        self._processes = 1 if is_url(settings.path) else processes  # a server leaves nothing to share out
        self._gpu: int | None = None

    @cached_property
    def gpus(self) -> list[int]:
        """Those to share out. A process that is alone needs none assigned, and may spread over them all."""
        device = self._settings.device
        if self._processes < 2 or (device and not device.startswith("cuda")):  # a factory may know others
            return []
        import torch  # it counts only the GPUs in CUDA_VISIBLE_DEVICES

        from reliability_suite.models.devices import with_device

        kind, _, index = str(with_device(ModelOptions(device=device)).device).partition(":")
        if kind == "cpu":
            return []
        return [int(index)] if index else list(range(torch.cuda.device_count()))

    def move_to(self, gpu: int) -> None:
        """From now on a plain "cuda" means this GPU, in a user's own code too."""
        import torch

        torch.cuda.set_device(gpu)
        self._gpu = gpu

    def share_cores(self) -> None:
        """Each process would otherwise start a thread for every core."""
        if self._processes > 1 and "OMP_NUM_THREADS" not in os.environ:
            import torch

            torch.set_num_threads(max(1, torch.get_num_threads() // self._processes))

    def open(self) -> Model:
        source, options = self._settings.source(), self._settings.options
        # A factory may take no `device`. Its plain "cuda" is the current GPU.
        if self._gpu is not None and not (options.adapter or names_a_factory(source)):
            options = options.model_copy(update={"device": f"cuda:{self._gpu}"})
        return open_model(source, options)
