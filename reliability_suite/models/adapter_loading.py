"""`model.adapter`: a checkpoint that the user's factory loads, under a fingerprint of ours."""

import sys

from reliability_suite.adapters import LoopAdapter, MaskedAdapter
from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.adapted import Origin, adapted
from reliability_suite.models.base import Model
from reliability_suite.models.checkpoints.whole import WholeCheckpoint
from reliability_suite.models.factories import call_factory, factory_keywords, find_factory
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.user_code_hash import UserCodeHash, imported_files


def open_with_adapter(source: str, name: str, options: ModelOptions) -> Model:
    for option in ("steering", "image_tokenizer"):  # the files that they name would not be hashed
        if getattr(options, option):
            raise SettingsError(f"an adapter cannot honour model.{option}; leave it unset")
    imported_before = imported_files()
    factory = find_factory(name)
    checkpoint = WholeCheckpoint(source, options.base)
    checkpoint.find_weights()
    keywords = factory_keywords(options)
    folders = {"checkpoint": str(checkpoint.folder)}
    if options.base:  # which may be the checkpoint itself
        folders["base"] = str(checkpoint.folders[:2][-1].path)
    adapter = call_factory(factory, name, keywords | folders)
    if not isinstance(adapter, MaskedAdapter | LoopAdapter):
        raise ModelError(f"{name} gives a {type(adapter).__name__}, not a MaskedAdapter or a LoopAdapter")

    model = adapted(adapter, source, options.batch_size)
    layers = (layer for network in model.modules() for layer in network.modules())
    classes = {type(adapter), *map(type, layers)}
    code = UserCodeHash(
        own=[name.partition(":")[0], type(adapter).__module__],
        used=sorted({"torch", *(parent.__module__ for kind in classes for parent in kind.__mro__)}),
    )
    # The checkpoint's hash covers the base's content.
    loading = {key: value for key, value in keywords.items() if key not in ("device", "base")}
    digest: str | None = hash_values(name.partition(":")[2], code.digest, loading)
    doubts = [f"the module {module} has no source file" for module in code.without_source]
    if edited := code.edited_since_import(imported_before):
        doubts.append(f"{edited} may have changed since it was imported")
    if doubts:
        sys.stderr.write(f"The traces of {name} are not stored: {doubts[0]}\n")
        digest = None
    model.origin = Origin(checkpoint, name, code, digest)
    return model
