"""The set that the settings name: a file's, AMBER's, or one built from annotations."""

from dataclasses import dataclass
from pathlib import Path

from reliability_suite.data.settings import DataSettings
from reliability_suite.errors import SettingsError
from reliability_suite.hashing import hash_file
from reliability_suite.propositions.files import read_propositions
from reliability_suite.propositions.locations import ImageLocations
from reliability_suite.propositions.proposition import Proposition
from reliability_suite.propositions.settings import PropositionSettings


@dataclass(frozen=True)
class PropositionSet:
    propositions: list[Proposition]
    data_hashes: dict[str, str]
    locations: ImageLocations

    def image_path(self, proposition: Proposition) -> Path:
        return self.locations.path(proposition.source, proposition.image)


def load_propositions(settings: PropositionSettings, data: DataSettings, seed: int) -> PropositionSet:
    if settings.file is None:
        raise SettingsError("no propositions are named: set dynahall.file")
    propositions = [one for one in read_propositions(settings.file) if one.task in settings.tasks]
    hashes = {settings.file.name: hash_file(settings.file)}
    return PropositionSet(propositions, hashes, ImageLocations(settings, data))
