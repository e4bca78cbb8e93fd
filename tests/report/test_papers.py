import pytest

from reliability_suite.config import Settings
from reliability_suite.data.pope import SPLITS, read_split
from reliability_suite.probes.base import CONTENT
from reliability_suite.probes.pope import data_hashes
from reliability_suite.probes.sections import Section
from reliability_suite.report.papers import _tables, published
from tests.report.runs import written


@pytest.fixture
def on_benchmarks(evidence):
    """The demo's replies, as if its settings and data were the benchmarks'."""
    evidence.demo, evidence.settings = False, Settings().model_dump(mode="json")
    evidence.sections["pope.random"].data_hashes = {CONTENT: _tables()["pope.random"].question_hashes[0]}
    evidence.sections["length_bias.cub_wo_name"] = Section(title="", items=[], full_size=0, data_hashes={})
    return evidence


def test_every_figure_belongs_to_a_metric():
    dimensions = Settings().dimensions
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
        ("dynahall.false_positive_rate", "MMaDA-8B-Base", 0.427),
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


@pytest.mark.parametrize(
    ("metric", "table", "own"),
    [
        ("chair.sentence_rate", "chair", {"objects": {"scalpel": []}}),
        ("demographics.0.25.gender_gap", "demographics", {"labels": "staff.csv"}),
        ("length_bias.cub_wo_name.gap", "length_bias", {"own": {"cub_wo_name": {}}}),
        ("dynahall.false_positive_rate", "dynahall", {"file": "mine.jsonl"}),
    ],
)
def test_a_users_own_set_gets_none(on_benchmarks, metric, table, own):
    on_benchmarks.settings[table] |= own
    assert published(on_benchmarks, metric) is None


def test_other_questions_or_photographs_get_none(on_benchmarks):
    on_benchmarks.sections["chair"].items[0].image = "warehouse.jpg"
    assert [published(on_benchmarks, name) for name in ("pope.popular.f1", "chair.object_rate")] == [None] * 2


@pytest.mark.parametrize("split", SPLITS)
def test_the_official_pope_files_are_recognised(real_data, split):
    digest = data_hashes(read_split(real_data / "pope", split))[CONTENT]
    assert digest in _tables()[f"pope.{split}"].question_hashes
