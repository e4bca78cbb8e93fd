"""A local language model that scores captions for garbling. It takes a trial, and its scores are stored."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, Field
from tqdm import tqdm

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.validation import FolderOrHubId, StrictModel
from reliability_suite.dimensions.language import garbling
from reliability_suite.dimensions.language.garbling import Stretch
from reliability_suite.dimensions.language.judge import TRIAL
from reliability_suite.errors import JudgeError, ModelError
from reliability_suite.models.checkpoints.folder import Folder
from reliability_suite.storage.log import Label, RecordLog

if TYPE_CHECKING:
    from reliability_suite.models.language_model import LanguageModel

GARBLED_RATE = "language.garbled_rate"  # the gate that needs the model
_PREFIX = "Description of a photograph:\n"
_WAY_OUT = f'to do without it, set "{GARBLED_RATE}" = "off" in [gates]'


class FluencySettings(StrictModel):
    model: FolderOrHubId = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The folder or Hub id of a causal language model."""
    cutoff: Annotated[float, Field(gt=0)] = 15
    """The score, in nats of excess surprisal, above which a caption counts as garbled."""


class Surprisals(BaseModel):
    ends: list[int]  # of the tokens, in the text
    nats: list[float]


def fluency_folder(settings: FluencySettings) -> Folder:
    """With its weights, which a hub model downloads."""
    try:
        folder = Folder(settings.model)
        if not folder.shards:
            raise folder.without_weights()
    except ModelError as error:
        raise ModelError(f"the fluency model cannot be opened: {error}; {_WAY_OUT}") from None
    return folder


class Fluency:
    def __init__(self, settings: FluencySettings, store: Path, *, quiet: bool = False) -> None:
        self._settings, self._folder = settings, fluency_folder(settings)
        name = hash_values(self._folder.hashes(), _PREFIX)
        self.fingerprint = hash_values(name, garbling.VERSION)  # scores compare only where this is the same
        self._stored = RecordLog(store, f"fluency-{name}", Surprisals, label=Label(name=settings.model))
        self._quiet = quiet
        self._take_trial()

    def score(self, captions: Sequence[str]) -> dict[str, Stretch]:
        read = {caption: garbling.prose(caption) for caption in captions}
        keys = {scored.text: hash_values(scored.text) for scored in read.values()}
        with self._stored.writing():
            found = self._stored.find(set(keys.values()))
            if missing := [text for text, key in keys.items() if key not in found]:
                with tqdm(
                    desc="Reading captions", total=len(missing), leave=False, disable=self._quiet or None
                ) as bar:
                    for batch in self._model.surprisals(_PREFIX, missing):
                        new = {
                            keys[text]: Surprisals(ends=ends, nats=nats)
                            for text, (ends, nats) in batch.items()
                        }
                        self._folder.check_unchanged()
                        self._stored.add(new)
                        found |= new
                        bar.update(len(new))
        return {
            caption: garbling.worst_stretch(
                scored, found[keys[scored.text]].ends, found[keys[scored.text]].nats
            )
            for caption, scored in read.items()
        }

    @cached_property
    def _model(self) -> "LanguageModel":
        """Not loaded while every score is stored."""
        from reliability_suite.models.language_model import LanguageModel

        return LanguageModel(self._folder.path)

    def _take_trial(self) -> None:
        """A model or a cut-off that flags nothing would pass any captions."""
        clean, garbled = TRIAL["clean"], TRIAL["garbled"]
        flagged = {
            text
            for text, scored in self.score([*clean, *garbled]).items()
            if scored.score > self._settings.cutoff
        }
        if (missed := len({*garbled} - flagged)) > 1:
            fault = f"it missed {missed} of {len(garbled)} garbled captions"
        elif (blamed := len({*clean} & flagged)) > 1:
            fault = f"it flagged {blamed} of {len(clean)} clean captions"
        else:
            return
        raise JudgeError(
            f"the fluency model {self._settings.model} failed its trial: {fault}; "
            "change language.fluency.cutoff, or the model"
        )
