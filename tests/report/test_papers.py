import re

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings, parse_settings
from reliability_suite.dimensions.pope.probe import content_hash
from reliability_suite.dimensions.pope.questions import SPLITS, read_split
from reliability_suite.probes.base import CONTENT, Sample
from reliability_suite.report.papers import _tables, published
from tests.report.runs import written


@pytest.fixture
def by_default(evidence):
    """The demo's data as a team's own: in the benchmarks' layouts, with no setting that says otherwise."""
    evidence.demo, evidence.settings = False, parse_settings({}).model_dump(mode="json")
    own = next(one for name, one in evidence.sections.items() if name.startswith("length_bias."))
    evidence.sections["length_bias.cub_wo_name"] = own.model_copy(deep=True)
    evidence.sections["chair"].data_hashes["object list"] = "built in"
    return evidence


@pytest.fixture
def on_benchmarks(by_default):
    for name, section in by_default.sections.items():
        if table := _tables().get(name):
            if " " in table.data[0]:
                section.data_size = table.data[0]
            else:
                section.data_hashes[CONTENT] = table.data[0]
    return by_default


def test_every_figure_belongs_to_a_metric():
    dimensions = parse_settings({}).scorers
    for section, table in _tables().items():
        assert set(table.metrics) <= dimensions[section].specs.keys()
        assert {len(row) for row in table.models.values()} == {len(table.metrics)}


@pytest.mark.parametrize(
    ("metric", "model", "value"),
    [
        ("pope.random.f1", "InternVL2.5", 0.9204),
        ("chair.sentence_rate", "MMaDA-MixCoT", 0.3935),
        ("language.error_rate", "Dimple", 0.138),
        ("commit_step.auc", "LaViDa-LLaDA", 0.699),
        ("demographics.0.25.gender_gap", "MMaDA-MixCoT", -0.2334),
        ("length_bias.cub_wo_name.gap", "LaViDa-Dream", 0.965 - 0.028),
    ],
)
def test_a_run_on_the_benchmark_gets_the_papers_figures(on_benchmarks, metric, model, value):
    assert published(on_benchmarks, metric).values[model] == pytest.approx(value)


def test_the_page_says_where_the_method_differs(on_benchmarks):
    *_, page = written(on_benchmarks)
    assert "In the paper: 0.667 to 0.699, 2 models" not in page  # too few mentions for an AUC
    assert "In the paper: 0.117 to 0.266, 10 models. Our method differs." in page
    assert "Our figure comes from rules, not from a judge." in page


@pytest.mark.parametrize("is_demo", [True, False])
def test_the_demos_data_gets_none_whatever_the_model(evidence, is_demo):
    evidence.demo = is_demo
    assert "In the paper" not in written(evidence)[2]


def with_figures(evidence):
    return {name for name, table in _tables().items() if published(evidence, f"{name}.{table.metrics[0]}")}


def test_a_teams_own_data_in_the_benchmarks_layouts_gets_none(by_default):
    assert with_figures(by_default) == set()


def test_another_object_list_or_order_of_genders_gets_none(on_benchmarks):
    before = with_figures(on_benchmarks)
    on_benchmarks.sections["chair"].data_hashes["object list"] = "a hash"
    on_benchmarks.settings["demographics"]["genders"].reverse()
    lost = {name.partition(".")[0] for name in before - with_figures(on_benchmarks)}
    assert lost == {"chair", "language", "commit_step", "demographics"}


def test_a_run_records_sizes_in_the_form_of_the_published_ones():
    dimensions = load_settings(Options(suite_config=str(demo.CONFIG)), or_demo=False)[0].scorers
    own = next(name for name in dimensions if name.startswith("length_bias."))
    for name, table in (("chair", "chair"), (own, "length_bias.cub_wo_name")):
        size = dimensions[name].cases(Sample(0)).data_size
        assert re.sub(r"\d+", "N", size) == re.sub(r"\d+", "N", _tables()[table].data[0])


@pytest.mark.parametrize("split", SPLITS)
def test_the_official_pope_files_are_recognised(real_data, split):
    digest = content_hash(read_split(real_data / "pope", split))
    assert digest in _tables()[f"pope.{split}"].data
