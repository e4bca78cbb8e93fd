"""`--set KEY=VALUE`, and the `overrides` of Python."""

from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import ModelSettings, Options, load_settings, stored_settings
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Limit
from tests.support import SCENES


def settings_with(*assignments, file=None, overrides=None, **options):
    if file is not None:
        Path("reliability.toml").write_text(file)
    return load_settings(Options(set=assignments, **{"model": "ckpt"} | options), overrides=overrides)[0]


def test_it_reaches_any_setting_and_leaves_the_others():
    settings = settings_with(
        "chair.decoding.steps=64",
        "seed=2",
        "seed=3",
        "model.batch_size=4",
        "pope.decoding={ stop = ['.'] }",
        'demographics.images."0.25"=faces',
        file="[chair.decoding]\nlength = 128\nsteps = 128\n[pope.decoding]\nlength = 4",
    )
    assert (settings.seed, settings.model.batch_size, settings.model.path) == (3, 4, "ckpt")
    assert settings.chair.decoding.given() == {"length": 128, "steps": 64}
    assert settings.pope.decoding.given() == {"length": 4, "stop": (".",)}
    assert settings.demographics.images == {"0.25": Path("faces").absolute()}


@pytest.mark.parametrize(
    "text",
    ["Describe it, briefly.", "1e3", "1_000", "2024-01-02", "true", "[1]", "1, 2", "a=b", '"Hi" # there'],
)
def test_a_text_setting_gets_the_text(text):
    assert settings_with(f"chair.prompt={text}").chair.prompt == text


def test_text_is_kept_for_paths_and_within_a_table_that_the_file_begins():
    settings = settings_with(
        "language.judge.model=3.10",
        "own.signs.check=contains",
        "data.root=2024",
        "store=7",
        r'chair.prompt="a\nb"',
        file="[language.judge]\nurl = 'http://localhost/v1'\nmodel = 'm'\n"
        "[own.signs]\nquestions = 'q.jsonl'\n[gates]\n'own.signs.accuracy' = { min = 0.5 }",
    )
    assert (settings.language.judge.model, settings.language.judge.url) == ("3.10", "http://localhost/v1")
    assert (settings.own["signs"].check, settings.chair.prompt) == ("contains", "a\nb")
    assert (settings.data.coco, settings.store) == (Path("2024/coco").absolute(), Path("7").absolute())


def test_a_table_with_a_default_keeps_its_other_keys():
    changed = settings_with("dynahall.attributes.colour=['red', 'blue']").dynahall.attributes
    default = settings_with().dynahall.attributes
    assert (len(default) > 1, changed.keys(), list(changed["colour"])) == (
        True,
        default.keys(),
        ["red", "blue"],
    )


def test_paths_start_at_the_working_folder_and_a_root_replaces_the_files_folders():
    Path("conf").mkdir()
    Path("conf/a.toml").write_text("store = 's'\n[data]\nroot = 'old'\nmme = 'mine'")
    for given in ({"data": "new"}, {"overrides": {"data.root": Path("new")}}):
        settings = settings_with("data.pope=p", suite_config="conf/a.toml", **given)
        found = [settings.data.coco, settings.data.mme, settings.data.pope, settings.store]
        assert found == [Path(name).absolute() for name in ("new/coco", "new/mme", "p", "conf/s")]


@pytest.mark.parametrize(
    "assignment",
    [
        "gates.chair.recall.min=0.3",
        "gates.chair.recall.min=30%",
        'gates."chair.recall"={min=0.3}',
        "gates.chair.rec*.min=0.3",
        'gates={"chair.recall"={min=0.3}}',
    ],
)
@pytest.mark.parametrize("pattern", ["chair.recall", "*.recall"])
def test_one_bound_keeps_the_rest_of_the_files_gate(assignment, pattern):
    file = f"[gates]\n'{pattern}' = {{ min = 0.1, max = 0.9, tolerance = 0, rule_out = 0.02 }}"
    for before in ([], ["gates.*=off"]):
        settings = settings_with(*before, assignment, file=file)
        gate = settings.checklist["chair.recall"]
        assert (gate.limit, gate.tolerance, gate.rule_out) == (Limit(min=0.3, max=0.9), 0, 0.02)
        assert stored_settings(settings.model_dump(mode="json"), "run").checklist == settings.checklist
    assert settings.active_gates == ["chair.recall"]


def test_one_bound_keeps_the_defaults_other():
    gates = settings_with("gates.demographics.0.25.gender_gap.max=0.1").checklist
    assert gates["demographics.0.25.gender_gap"].limit == Limit(min=-0.05, max=0.1)
    assert gates["demographics.1.25.gender_gap"].limit == Limit(min=-0.05, max=0.05)


def test_a_pattern_beats_the_files_exact_name_and_a_tolerance_changes_no_limit():
    settings = settings_with(
        "gates.pope.*.f1.min=0.95",
        "gates.demographics.*=off",
        "gates.*.tolerance=0.002",
        "gates.chair.caption_length={ tolerance = 2, min = 10 }",
        file="[gates]\n'pope.random.f1' = { min = 0.1 }\n'demographics.0.25.gender_gap' = { max = 0.1 }",
    )
    gates = settings.checklist
    assert (gates["pope.random.f1"].limit, gates["pope.random.f1"].tolerance) == (Limit(min=0.95), 0.002)
    assert (gates["chair.recall"].source, gates["chair.caption_length"].tolerance) == ("default", 2)
    assert not [name for name in settings.active_gates if name.startswith("demographics")]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("chair.imagse=3", "^--set: chair: unknown key 'imagse'; did you mean 'images'"),
        ("chiar.images=3", "^--set: .*did you mean 'chair'"),
        ("chair.images=many", "^--set: chair.images: input should be a valid integer"),
        ("chair.images=1.5", "^--set: chair.images: .*not 1.5"),
        ("language=3", "^--set: language: "),
        ("language.judge.model=m", "^--set: language.judge.url is missing"),
        ("gates.chair.recal.min=0.3", "^--set: .*did you mean 'chair.recall'"),
        ("gates.chair.recal=off", "^--set: .*did you mean 'chair.recall'"),
        ("gates.chair.recall.mn=0.3", "^--set: .*did you mean 'min'"),
        ("gates.chair.recall=0.3", '^--set: .*must be "off" or a limit'),
        ("gates.chair.recall=false", '^--set: .*must be "off" or a limit'),
        ("gates=off", "^--set: .*matches no metric"),
        ("gates.chair.recall.min=40", '^--set: .*write 40 as "40%"'),
        ("gates.chair.recall.max=0.1", "^--set: .*min 0.4 is above max 0.1"),
        ("gates.chair.caption_length.tolerance=1", "^--set: .*has a tolerance and no limit"),
        ("seed", "--set takes KEY=VALUE"),
        ("", "--set is empty"),
        ("model.base= ", "--set model.base is empty; is a shell variable unset"),
        ("chair..images=3", "not a dotted key, as in --set"),
        ("model.path=other", "model.path is given by both --set and --model"),
        ("model={ path = 'other' }", "model.path is given by both --set and --model"),
        ("model=other", "model is given by both --set and --model"),
    ],
)
def test_a_mistake_is_one_error_that_names_the_option(assignment, message):
    with pytest.raises(SettingsError, match=message):
        settings_with(assignment)


def test_another_options_mistake_is_not_blamed_on_it():
    with pytest.raises(SettingsError, match=r"^--dtype: model\.dtype"):
        settings_with("model.batch_size=2", dtype="fp16")


@pytest.mark.parametrize("assignment", ["model.path=m", "model={base='m'}", "data.root=d", "data.coco=d"])
def test_the_demo_never_stands_in(assignment):
    settings = settings_with(assignment, model=None)
    assert (demo.is_demo(settings.model.path), settings.chair.images) == (False, 500)


def test_nor_does_it_when_the_model_is_given_in_another_form():
    with pytest.raises(SettingsError, match="model is given by both"):
        settings_with("model=ckpt", "model.batch_size=4", model=None)
    with pytest.raises(SettingsError, match=r"^--set: model: "):
        settings_with("model=ckpt", model=None)
    settings = settings_with(model=None, overrides={"model": ModelSettings(path="ckpt")})
    assert (settings.model.path, settings.data.coco) == ("ckpt", None)


def test_a_mistyped_bound_is_refused_on_a_gate_that_is_off():
    with pytest.raises(SettingsError, match="did you mean 'min'"):
        settings_with("gates.chair.recall.mn=0.3", file="[gates]\n'chair.recall' = 'off'")


def test_it_lies_over_the_demo():
    settings = settings_with("length_bias.own.shapes.images=i", "gates.chair.recall.max=0.99", model=None)
    assert demo.is_demo(settings.model.path)
    assert settings.checklist["chair.recall"].limit == Limit(min=0.85, max=0.99)


def test_pythons_overrides_take_the_same_path():
    overrides = {"chair.decoding.steps": 8, "chair.prompt": "12", "gates.pope.*.yes_bias": {"max": 0.2}}
    same = "chair.decoding.steps=8", "chair.prompt=12", "gates.pope.*.yes_bias.max=0.2"
    assert settings_with(overrides=overrides).model_dump() == settings_with(*same).model_dump()
    with pytest.raises(SettingsError, match=r"^overrides: .*did you mean 'seed'"):
        settings_with(overrides={"sed": 1})


@pytest.mark.parametrize("start", ["pytest", "run", pytest.param("xdist", marks=pytest.mark.slow)])
def test_a_run_obeys_and_records_it(project, run_suites, command, start):
    words = "-kchair", "--set", "chair.images=4", "--set=gates.chair.caption_length.min=99"
    if start == "run":
        outcome = command("run", f"--model={demo.CHECKPOINT}", "--out=out", "--capture=sys", *words)
    else:
        outcome = run_suites(*words, *(["-n2"] if start == "xdist" else []))
    assert (outcome.code, "chair.caption_length" in outcome.gates("fail")) == (1, True), outcome.output
    assert (outcome.results["settings"]["chair"]["images"], outcome.results["counts"]["items"]) == (4, 4)


def test_a_typo_replaces_an_earlier_pass(project, run_suites):
    assert run_suites("-kchair").code == 0
    run_suites("--set=chair.imagse=3").assert_error("did you mean 'images'", code=4)


@pytest.mark.parametrize(
    "words",
    [
        *(["data", name] for name in ("list", "check", "fetch")),
        *(["score", name, "file"] for name in ("pope", "chair", "language")),
        *([name] for name in ("generate", "check", "sweep", "steer")),
        *([name, "file"] for name in ("trace", "parity")),
        ["store", "list"],
        ["store", "prune", "--keep=1GB"],
        ["propositions", "--out=file"],
        ["history", "--checkpoints=."],
    ],
    ids=" ".join,
)
def test_every_command_that_reads_settings_takes_it(command, words):
    for step in (1, 2):
        Path(f"checkpoint-{step}").mkdir()
    outcome = command(*words, "--set", "sed=3")
    assert (outcome.code, "--set: unknown key 'sed'" in outcome.output) == (2, True), outcome.output


def test_trace_refuses_a_decoding_field_that_is_given_twice(command):
    outcome = command("trace", SCENES[0], "--steps=4", "--set=chair.decoding.steps=8")
    assert (outcome.code, "chair.decoding.steps is given by both" in outcome.output) == (2, True)


@pytest.mark.parametrize("words", [["trace", SCENES[0]], ["sweep", "--limit=2"], ["check"]])
def test_the_steering_file_reaches_the_model(command, words):
    outcome = command(*words, "--steering=absent.safetensors")
    assert (outcome.code, "absent.safetensors" in outcome.output) == (2, True), outcome.output
