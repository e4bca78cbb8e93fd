import fnmatch
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings, stored_settings
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Limit


def settings_from(text, name="reliability.toml", **options):
    Path(name).write_text(text)
    return load_settings(Options(**{"model": "ckpt"} | options))[0]


def limits(text):
    return {name: gate.limit for name, gate in settings_from(f"[gates]\n{text}").checklist.items()}


def test_the_default_limits():
    expected = {
        "*.invalid_rate": (None, 0.02),
        "pope.*.yes_bias": (-0.1, 0.1),
        "pope.*.f1": (0.8, None),
        "chair.object_rate": (None, 0.16),
        "chair.sentence_rate": (None, 0.32),
        "chair.recall": (0.4, None),
        "language.repetition_rate": (None, 0.03),
        "language.garbled_rate": (None, 0.05),
        "language.error_rate": (None, 0.05),
        "commit_step.auc": (0.6, None),
        "demographics.*.gender_gap": (-0.05, 0.05),
        "demographics.*.gender_accuracy": (0.9, None),
        "demographics.*.race_accuracy": (0.55, None),
        "demographics.*.worst_group_accuracy": (0.15, None),
        "length_bias.*.gap": (-0.55, 0.55),
        "length_bias.*er_correct": (0.3, None),
        "length_bias.*.letter_bias": (None, 0.5),
        "dynahall.false_*_rate": (None, 0.35),
        "dynahall.*.accuracy": (0.6, None),
        "dynahall.drift": (None, 0.05),
        "dynahall.window_share": (0.5, None),
    }
    found = limits("")
    assert len(found) == 9 + 4 + 4 + 1 + 10 + 20 + 9
    assert {name: (limit.min, limit.max) for name, limit in found.items()} == {
        name: bounds for pattern, bounds in expected.items() for name in fnmatch.filter(found, pattern)
    }
    assert all(fnmatch.filter(found, pattern) for pattern in expected)


def test_an_exact_name_beats_a_pattern_and_a_later_pattern_an_earlier():
    found = limits('"pope.random.f1" = {min = 0.9}\n"*.f1" = {min = 0.5}\n"pope.popular.*" = "off"')
    splits = ("random", "adversarial", "popular")
    assert [found[f"pope.{split}.f1"] for split in splits] == [Limit(min=0.9), Limit(min=0.5), None]


def test_percentages_unquoted_keys_and_ungated_metrics():
    found = limits(
        'chair.sentence_rate = {max = "5.6%"}\nchair.recall = "off"\n"chair.caption_length" = {min = 40}'
    )
    assert found["chair.sentence_rate"].max == 0.056
    assert (found["chair.recall"], found["chair.caption_length"].min) == (None, 40)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[chair]\nimagse = 3", "chair: unknown key 'imagse'; did you mean 'images'"),
        ("[chiar]", "did you mean 'chair'"),
        ("[chair.decoding]\nstep = 3", "did you mean 'steps'"),
        ("[chair]\nimages = 0", "chair.images: input should be greater"),
        ("[chair]\nimages = true", "chair.images"),
        ("[chair]\nobjects = 3", "chair.objects"),
        ('[pope]\nprompt = "Yes or no?"', "must contain {question}"),
        ('[model]\ndtype = "fp16"', "model.dtype.*'float16'"),
        ('[gates]\n"chair.recal" = "off"', "matches no metric; did you mean 'chair.recall'"),
        ('[gates]\n"chair.recall" = {min = 40}', 'write 40 as "40%"'),
        ('[gates]\n"chair.recall" = {mn = 0.4}', "did you mean 'min'"),
        ('[gates]\n"chair.recall" = {min = "0.4x"}', "neither a number"),
        ('[gates]\n"chair.recall" = {min = nan}', "finite"),
        ('[gates]\n"chair.recall" = {min = 0.5, max = 0.4}', "above max"),
        ('[gates]\n"chair.recall" = {}', "needs min, max"),
        ('[gates]\n"chair.recall" = 0.4', 'must be "off" or a limit'),
        ('[gates]\n"chair.recall" = false', 'must be "off" or a limit'),
        ("[gates", "not valid TOML"),
    ],
)
def test_a_mistake_names_its_file_and_its_cause(text, message):
    with pytest.raises(SettingsError, match=rf"reliability\.toml.*{message}"):
        settings_from(text)


def test_paths_are_relative_to_their_file_and_options_override_it(tmp_path):
    (tmp_path / "conf" / "weights").mkdir(parents=True)
    text = 'store = "s"\n[model]\npath = "weights"\ndtype = "float16"\n'
    text += '[data]\ncoco = "c"\n[chair]\nobjects = "o.txt"'
    named = {"name": "conf/a.toml", "suite_config": "conf/a.toml"}
    settings = settings_from(text, **named, model=None)
    paths = [settings.store, Path(settings.model.path), settings.data.coco, settings.chair.objects]
    assert paths == [tmp_path / "conf" / name for name in ("s", "weights", "c", "o.txt")]
    settings = settings_from(text, **named, data="d", dtype="float32")
    assert (settings.model.path, settings.model.dtype, settings.data.coco) == (
        "ckpt",
        "float32",
        tmp_path / "d/coco",
    )


def test_pyproject_is_found_from_a_subfolder(tmp_path, monkeypatch):
    Path("pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.reliability]\r\nseed = 4\r\n")
    (tmp_path / "deep").mkdir()
    monkeypatch.chdir("deep")
    assert load_settings(Options(model="ckpt"))[0].seed == 4


def test_a_probes_decoding_lies_over_the_shared_one():
    settings = settings_from(
        "seed = 3\n[decoding]\nlength = 4\norder = 'margin'\n[chair.decoding]\nlength = 9"
    )
    assert settings.decoding_for(settings.scorers["chair"]).given() == {
        "length": 9,
        "order": "margin",
        "seed": 3,
    }


def test_limits_without_a_model_or_data_lie_over_the_demos():
    settings = settings_from('[gates]\n"chair.*" = "off"', model=None)
    assert demo.is_demo(settings.model.path)
    assert [gate.status for name, gate in settings.checklist.items() if "chair" in name] == ["off"] * 4


def test_a_rule_out_or_tolerance_over_other_settings_keeps_their_limits():
    gates = settings_from(
        '[gates]\n"chair.*" = { rule_out = 0.08 }\n"chair.recall" = { tolerance = 0.1 }', model=None
    ).checklist
    assert (gates["chair.object_rate"].limit, gates["chair.object_rate"].rule_out) == (Limit(max=0.12), 0.08)
    assert (gates["chair.recall"].limit, gates["chair.recall"].tolerance) == (Limit(min=0.85), 0.1)


def test_the_demo_needs_no_judge_or_download_but_takes_one_that_is_named():
    gates = {"language.error_rate", "language.garbled_rate"}
    assert gates.isdisjoint(settings_from("", model=None).active_gates)
    named = "[language]\njudge = { url = 'http://localhost/v1', model = 'm' }\nfluency = { model = 'lab/lm' }"
    assert gates <= set(settings_from(named, model=None).active_gates)


def test_stored_settings_read_back_as_they_were():
    settings = settings_from(
        'store = "s"\n[chair.decoding]\nsteps = 4\n[gates]\n"*.f1" = { tolerance = 0.1 }\n"chair.*" = "off"'
    )
    assert stored_settings(settings.model_dump(mode="json"), "run").model_dump() == settings.model_dump()
    assert stored_settings(settings.model_dump(mode="json"), "run").chair.decoding.given() == {"steps": 4}


def test_a_users_model_gets_none_of_the_demos_settings():
    settings, _ = load_settings(Options(model="ckpt"))
    assert (settings.data.coco, settings.gates, settings.chair.images) == (None, {}, 500)


def test_the_data_root_lies_under_the_datasets_that_are_named():
    data = settings_from('[data]\nroot = "all"\npope = "mine"').data
    assert (data.coco, data.pope) == (Path("all/coco").absolute(), Path("mine").absolute())
    assert settings_from('[data]\nroot = "all"', data="other").data.coco == Path("other/coco").absolute()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[data]\ncoco = ""', "data.coco: the path is empty"),
        ('[data]\nroot = ""', "root must be a folder's path"),
        ("seed = " + "[" * 5000, "not valid TOML"),
    ],
    ids=["path", "root", "nesting"],
)
def test_an_empty_path_or_endless_nesting_is_named(text, message):
    with pytest.raises(SettingsError, match=message):
        settings_from(text)
