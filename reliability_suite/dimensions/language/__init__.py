"""Language errors in CHAIR's captions: by rule, by a small language model, and by a judge if there is one."""

from pathlib import Path

from reliability_suite.dimensions.chair import captions_identity
from reliability_suite.dimensions.language.analysis import Language, LanguageItem, LanguageSettings
from reliability_suite.probes import Dimension

DIMENSION = Dimension(
    name="language",
    settings=LanguageSettings,
    scorers=lambda settings, context: [Language(settings, context.probe("chair"), context.store)],
    item=LanguageItem,
    published=Path(__file__).with_name("published.toml"),
    identity=captions_identity,
)
