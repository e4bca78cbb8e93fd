"""The sources that each probe may draw on. Planning stops at one missing file, and this sees past it."""

from reliability_suite.config import Settings
from reliability_suite.data.coco_folder import BENCHMARK_SPLIT
from reliability_suite.downloads.sources import Source
from reliability_suite.fetching import catalogue

_COCO = (catalogue.COCO_ANNOTATIONS, catalogue.COCO_IMAGES)


def sources_of(probe: str, settings: Settings) -> list[Source]:
    other_split = settings.data.coco_split != BENCHMARK_SPLIT
    return [one for one in _sources(probe, settings) if not (other_split and one in _COCO)]


def _sources(probe: str, settings: Settings) -> list[Source]:
    kind, _, variant = probe.partition(".")
    match kind:
        case "pope":
            return [catalogue.POPE[variant], catalogue.COCO_IMAGES]
        case "chair" | "attention":
            return [*_COCO]
        case "demographics" if variant not in settings.demographics.images:
            return [catalogue.FAIRFACE[variant]]
        case "length_bias" if (name := variant.removesuffix("_dcba")) not in settings.length_bias.own:
            return [catalogue.MCQA[name], catalogue.CLASS_FOLDERS[name.partition("_")[0]]]
        case "dynahall":
            return _for_propositions(settings)
        case "mme":
            return [catalogue.MME]
    return []


def _for_propositions(settings: Settings) -> list[Source]:
    wanted = settings.dynahall
    if wanted.file:
        return [catalogue.COCO_IMAGES, catalogue.GQA_IMAGES, catalogue.GENOME_IMAGES, catalogue.AMBER_IMAGES]
    if wanted.amber:
        return [*catalogue.AMBER_QUESTIONS, catalogue.AMBER_IMAGES]
    graphs = wanted.scene_graphs if {"attribute", "relation"} & {*wanted.tasks} else None
    sources: list[Source] = []
    if graphs == "coco" or {"existence", "counting"} & {*wanted.tasks}:
        sources += _COCO
    if graphs == "gqa":
        sources += [catalogue.GQA_GRAPHS] + [catalogue.GQA_IMAGES] * (not wanted.scene_graph_images)
        sources += [catalogue.GENOME["image_data"]] * bool(settings.data.exclude_images)
    if graphs == "visual_genome":
        sources += [*catalogue.GENOME.values()] + [catalogue.GENOME_IMAGES] * (not wanted.scene_graph_images)
    return sources
