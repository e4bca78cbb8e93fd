"""A checkpoint's own Python files, which run only when the user trusts them, and are then hashed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.hf.network import Architecture
from reliability_suite.models.user_code_hash import UserCodeHash, imported_files

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_NETWORK_LOADERS = (
    "AutoModelForImageTextToText",
    "AutoModelForVision2Seq",
    "AutoModelForCausalLM",
    "AutoModel",
)


def table_in(config: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    """Older tokenizers give their auto_map as a bare list."""
    value = config.get(key) or {}
    return value if isinstance(value, dict) else {"AutoTokenizer": value}


def auto_maps(checkpoint: Checkpoint) -> Iterator[tuple[Path, Mapping[str, Any]]]:
    """Each settings file that names code of the checkpoint's, with what it names."""
    for name in ("config.json", *PROCESSOR_FILES, "tokenizer_config.json"):
        for path in filter(None, (folder.find(name) for folder in checkpoint.folders)):
            content = read_json(path)
            for part in (content, *(value for value in content.values() if isinstance(value, dict))):
                if table := table_in(part, "auto_map"):
                    yield path, table


class OwnCode(Architecture):
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.files = checkpoint.use_code()
        # They may import a training repository, which is edited more often than they are.
        self.imports = UserCodeHash((), (), self.files)
        self.is_known = not self.imports.edited_since_import(imported_files())
        for path, table in auto_maps(checkpoint):
            for target in table.values():
                for name in filter(None, target if isinstance(target, list) else [target]):
                    self._check_hashed(path, str(name))

    def _check_hashed(self, path: Path, name: str) -> None:
        repository, _, local = name.rpartition("--")
        file = path.with_name(f"{Path(local).stem}.py")
        if repository or "/" in local or file not in self.files:
            raise ModelError(
                f"{path}: auto_map names {name}, which is not in a Python file beside it, so no fingerprint "
                f"would cover it; put {file.name} in that folder, and name it without a repository"
            )

    def config(self, folder: Path) -> Any:
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(folder, trust_remote_code=True)

    def network_class(self, config: Any) -> Any:
        """Not through an Auto class, which would put this one in the stock one's place for the process."""
        from transformers.dynamic_module_utils import get_class_from_dynamic_module

        named = getattr(config, "auto_map", None) or {}
        if name := next(filter(None, map(named.get, _NETWORK_LOADERS)), None):
            own = get_class_from_dynamic_module(name, config.name_or_path)
            _inherit_weight_names(own)
            return own
        return super().network_class(config)


def _inherit_weight_names(own: Any) -> None:
    """transformers saves some classes' weights under older names, and reads those back for no subclass."""
    from transformers import conversion_mapping as known

    stock = next(kind for kind in own.__mro__ if kind.__module__.startswith("transformers."))
    names = stock.__name__, getattr(stock.config_class, "model_type", None)
    if renamings := next(filter(None, map(known.get_checkpoint_conversion_mapping, names)), None):
        known.register_checkpoint_conversion_mapping(own.__name__, renamings, overwrite=True)
