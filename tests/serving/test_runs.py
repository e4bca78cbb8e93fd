"""A served model through pytest, the commands and Python."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from functools import partial
from pathlib import Path

import pytest

from reliability_suite import Evaluator, evaluate, load_model
from reliability_suite.common import demo
from reliability_suite.data.images import ImageFile
from tests.docs.manual import blocks
from tests.serving.conftest import KEY
from tests.serving.server import HANG, completion
from tests.support import DEMO_DATA, REPOSITORY, SCENES

POPE = ("-k", "pope", "--limit=12")


def everything_written(outcome):
    files = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "data")
    return outcome.output + "".join(path.read_text(errors="replace") for path in files)


def start(*arguments):
    """Run the command in a process of its own, where importing torch is an error, in workers too."""
    Path("stubs").mkdir()
    Path("stubs/torch.py").write_text("raise RuntimeError('torch is imported')")
    return subprocess.Popen(
        [sys.executable, "-m", "reliability_suite", *arguments],
        env=os.environ | {"PYTHONPATH": f"{Path('stubs').absolute()}{os.pathsep}{REPOSITORY}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.mark.slow
def test_it_gets_every_final_answer_gate_and_skips_the_others(server):
    server.reply = lambda asked: "A red star." if asked.body["max_tokens"] > 16 else "Yes"
    shutil.copytree(DEMO_DATA, "data")
    shutil.copy(demo.CONFIG, "reliability.toml")
    results = evaluate(load_model(server.url), limit=24, out="out")
    skipped = {name for name, gate in results.gates.items() if gate.status == "skipped"}
    assert skipped == {"commit_step.auc", "dynahall.drift", "dynahall.window_share"}
    assert {results.metrics[name].skip for name in skipped} == {"a served model sends its final text alone"}
    measured = {
        name.partition(".")[0] for name, gate in results.gates.items() if gate.status in ("pass", "fail")
    }
    assert measured == {"pope", "chair", "language", "demographics", "length_bias", "dynahall"}
    assert (results.metrics["dynahall.accuracy"].value, results.verdict) == (0.5, "fail")
    assert any(line.startswith("skipped, and not turned off") for line in results.omissions)
    assert "Shade by" not in Path("out/report.html").read_text()
    (off,) = [code for code in blocks("docs/served.md", "toml") if code.startswith("[gates]")]
    assert tomllib.loads(off)["gates"].keys() == skipped


@pytest.mark.slow
def test_generate_then_gate_offline_then_find_a_regression(project, server, command, run_suites):
    named = ("--set=model.name=mock", "--set=model.revision=1000", "--set=model.api_key_env=SERVER_KEY")
    labels = {}
    for path in Path("data/pope").iterdir():
        for row in map(json.loads, path.read_text().splitlines()):
            labels[load_pixels(Path("data/coco/val2014", row["image"])), row["text"]] = row["label"]
    server.reply = lambda asked: labels[asked.image.tobytes(), asked.prompt]
    refused = command("generate", f"--model={server.url}", "--gates=pope.*")
    assert (refused.code, "set model.revision" in refused.output, server.asked) == (2, True, [])
    assert command("generate", f"--model={server.url}", "--gates=pope.*", *named).code == 0

    contacts = len(server.asked), server.listings
    first = run_suites("-k", "pope", "--junitxml=junit.xml", *named, model=server.url)
    assert (first.code, (len(server.asked), server.listings)) == (0, contacts)
    assert first.results["subject"] == f"mock at 127.0.0.1:{server.server_port}"
    assert command("pin", "out").code == 0
    assert KEY not in everything_written(first)
    Path("out").rename("first")

    server.reply = lambda _: "Yes"
    changed = ("--baseline=reliability-baseline.json", "--set=model.extra_body.steps=2")
    worse = run_suites("-k", "pope", *changed, model=server.url)
    assert (worse.code, worse.results["gates"]["pope.random.f1"]["regressed"]) == (1, True)
    compared = command("compare", "first", "out")
    assert (compared.code, "pope.random.f1" in compared.output) == (0, True)
    assert "extra_body" in compared.output


def load_pixels(path):
    return ImageFile.checked(path).load().tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((400, f"images are not supported for {KEY}"), "images are not supported"),
        (completion(None), "sent a reply with no content"),
        ("", "sent an empty reply"),
        (None, "cannot be reached"),
    ],
)
def test_a_failing_server_ends_the_run_at_its_start_with_one_message(
    project, server, run_suites, answer, message
):
    server.reply = lambda _: answer
    if answer is None:
        server.stop()
    options = ("--set=model.api_key_env=SERVER_KEY", "--set=model.revision=1", "--junitxml=junit.xml", "-l")
    outcome = run_suites(*options, model=server.url)
    outcome.assert_error(message)
    assert len(server.asked) <= 3 * 16
    assert KEY not in everything_written(outcome)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--model=http://me:SESAME@127.0.0.1:{}/v1"],
        ["--model=http://me:SESAME/x@127.0.0.1:{}/v1"],
        ["--model", "http://127.0.0.1:{}/v1?sig=SESAME"],
        ["--set", "model.path=http://127.0.0.1:{}/v1#SESAME"],
        ["--model=http://127.0.0.1:{}/v1", "--set=model.api_key=SESAME"],
        ["--model=http://127.0.0.1:{}/v1", "--set=model.api_key_env=sk-SESAME"],
        ["--model=http://127.0.0.1:{}/v1", "--set=model.extra_body.api_key=SESAME"],
        ["--model=http://127.0.0.1:{}/v1", "--set=model.extra_body.accessToken=SESAME"],
    ],
)
def test_a_key_among_the_options_is_refused_and_not_shown(server, command, arguments):
    words = [word.format(server.server_port) for word in arguments]
    outcome = command("run", "--out=out", "--capture=sys", *words)
    assert (outcome.results["verdict"], "api_key_env" in outcome.results["error"]) == ("error", True)
    assert ("SESAME" in everything_written(outcome), server.listings) == (False, 0)


@pytest.mark.parametrize(("finish_reason", "rate"), [("length", 1), ("stop", 0)])
def test_a_caption_that_the_length_ended_is_truncated(project, server, finish_reason, rate):
    project(replace=('"language.*" = "off"', '"language.garbled_rate" = "off"'))
    server.reply = lambda _: completion("A star is beside a large red circle", finish_reason)
    results = Evaluator(gates="language.*", limit=2, quiet=True).run(server.url)
    assert results.metrics["language.truncation_rate"].value == rate


def sound(server, asked):
    return f"{asked.prompt} {asked.image.getpixel((100, 100))}"


def one_near_tie(server, asked):
    return "Hm" if asked is server.asked[0] else sound(server, asked)


def blind_with_a_near_tie(server, asked):
    return "Hm" if asked is server.asked[0] else asked.prompt


def random_replies(server, asked):
    return str(id(asked))


def mixes_up_a_batch(server, asked):
    return sound(server, asked if len(server.asked) <= 18 else server.asked[0])


@pytest.mark.parametrize(
    ("reply", "failing"),
    [
        (sound, []),
        (one_near_tie, []),
        (blind_with_a_near_tie, ["the image matters"]),
        (random_replies, ["repeatability", "batch independence"]),
        (mixes_up_a_batch, ["batch independence"]),
    ],
)
def test_check_compares_replies(server, command, reply, failing):
    server.reply = partial(reply, server)
    outcome = command("check", f"--model={server.url}")
    assert (outcome.code, re.findall(r"FAIL  (.+?):", outcome.output)) == (bool(failing), failing)


@pytest.mark.slow
def test_checking_the_data_needs_no_server(project, server, command):
    outcome = command("data", "check", f"--model={server.url}")
    assert (outcome.code, server.listings) == (0, 0), outcome.output


def test_trace_shows_the_reply_alone(server, command):
    outcome = command("trace", SCENES[0], f"--model={server.url}")
    assert outcome.code == 0
    assert outcome.output.endswith("as a served model sends its final text alone\nReply: Yes\n")


@pytest.mark.parametrize("words", [["sweep"], ["steer"], ["parity", "records.jsonl"]])
def test_commands_that_need_the_network_say_so(server, command, words):
    outcome = command(*words, f"--model={server.url}")
    assert (outcome.code, len(outcome.output.splitlines()), server.listings) == (2, 1, 0)
    assert f"{words[0]} cannot use a served model, as it " in outcome.output


@pytest.mark.slow
@pytest.mark.parametrize("revision", [[], ["--set=model.revision=1"]])
def test_workers_ask_each_question_once_and_import_no_torch(project, server, revision):
    process = start("run", f"--model={server.url}", "--out=out", "-n2", *POPE, *revision)
    output = process.communicate(timeout=240)[0]
    assert process.returncode == 1, output
    assert json.loads(Path("out/results.json").read_text())["counts"]["requests"] == len(server.asked)


@pytest.mark.slow
def test_ctrl_c_does_not_wait_for_the_server_and_the_next_run_resumes(project, server, run_suites):
    server.troubles, server.reply = ["Yes"] * 5, lambda _: HANG
    options = (*POPE, "--set=model.revision=1", "--set=model.concurrency=1")
    process = start("run", f"--model={server.url}", "--out=out", *options)
    while len(server.asked) < 6 and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert ("stopped by Ctrl-C" in process.communicate(timeout=20)[0], process.returncode) == (True, 2)
    server.reply = lambda _: "Yes"
    assert run_suites(*options, model=server.url).results["counts"]["reused"] == 5
