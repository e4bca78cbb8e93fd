"""A full disk, a read-only store and damaged records."""

import re
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.errors import StorageError
from reliability_suite.evaluation import evaluate
from reliability_suite.plugin.worker import KEY, Worker
from reliability_suite.report.files import write_files
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.run import Run
from reliability_suite.storage.log import Label, RecordLog
from tests.gating.adapters import Demo
from tests.interruptions.conftest import MODEL, STORE, stored
from tests.interruptions.disks import full_past, read_only


def test_a_store_that_fills_up_keeps_what_it_took(chair, command):
    with full_past(10_000):
        outcome = command("generate", MODEL, "--gates=chair.*")
    assert (outcome.code, outcome.output.count("cannot be used: File too large")) == (2, 1)
    finished = stored()
    assert 0 < chair().results["counts"]["reused"] == finished < 16


def test_a_store_that_is_full_is_found_before_the_weights_load(chair, command, at):
    at("loading", lambda: pytest.fail("the weights were loaded"))
    with full_past(0):
        outcome = command("generate", MODEL, "--gates=chair.*")
    assert (outcome.code, "it lacks 16 of the 16 traces" in outcome.output) == (2, True)


def test_an_earlier_pass_goes_even_if_nothing_can_be_written(chair):
    assert chair().code == 0
    with full_past(0):
        outcome = chair()
    assert (outcome.code, outcome.output.count("the results cannot be written")) == (4, 1)
    assert list(Path("out").iterdir()) == [Path("out/earlier")]


def test_a_report_that_does_not_fit_leaves_an_error_in_all_three_files(chair):
    assert chair().code == 0
    with full_past(max(path.stat().st_size for path in Path("out").iterdir()) - 1000):
        outcome = chair()
    outcome.assert_error("the results cannot be written")
    assert [path.read_text().count("File too large") > 0 for path in Path("out").glob("*.*")] == [True] * 3


def test_no_file_is_replaced_unless_all_fit():
    write_files({"page": "old", "data": "old"}, Path("out"))
    with full_past(100), pytest.raises(StorageError, match="File too large"):
        write_files({"page": "new", "data": "new" * 100}, Path("out"))
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"page": "old", "data": "old"}


def test_a_full_temporary_folder_is_named_for_a_model_without_a_fingerprint(project, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with full_past(1000), pytest.raises(StorageError, match=f"{re.escape(str(tmp_path))}.* cannot be used"):
        evaluate(Demo(), limit=8)


def test_a_full_temporary_folder_is_named_by_an_xdist_worker(project):
    run = Run(Evaluator(load_settings(Options(model=str(demo.CHECKPOINT)))[0]))
    worker = Worker(run, {"workerid": "gw0", "workercount": 1, "testrunuid": "run", KEY: str(Path.cwd())})
    with full_past(0), pytest.raises(StorageError, match=r"the temporary folder .* set TMPDIR"):
        worker.measure(worker.named_model)


def test_a_read_only_store_gates_what_it_has_and_refuses_the_rest_at_once(chair, at):
    expected = chair("--limit=8").results
    at("loading", lambda: pytest.fail("the weights were loaded"))
    with read_only(STORE):
        outcome = chair("--limit=8")
        assert (outcome.code, outcome.results["metrics"]) == (0, expected["metrics"])
        chair().assert_error("Permission denied; it lacks 8 of the 16 traces")


def test_a_read_only_store_gives_a_judge_its_verdicts():
    def journal():
        return RecordLog(STORE, "judge", Label)

    with (first := journal()).writing():
        first.add({"known": Label(name="verdict")})
    with read_only(STORE), (second := journal()).writing():
        assert second.find({"known"}) == {"known": Label(name="verdict")}
        with pytest.raises(StorageError, match="Permission denied"):
            second.add({"new": Label()})


def sixth(change):
    return lambda lines: [*lines[:5], change(lines[5]), *lines[6:]]


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        pytest.param(lambda lines: [*lines[:-1], lines[-1][:-20]], 1, id="torn tail"),
        pytest.param(lambda lines: [*lines[:-2], bytes(4096)], 2, id="tail of NULs"),
        pytest.param(sixth(lambda line: line[:100]), 1, id="torn in the middle"),
        pytest.param(sixth(lambda line: bytes(len(line))), 1, id="NULs in the middle"),
        pytest.param(sixth(lambda line: line[:50] + b"\xff\n\xfe" + line[53:]), 1, id="not text"),
        pytest.param(sixth(lambda line: line.replace(b'"text":"', b'"text":"Dog ')), 1, id="still JSON"),
    ],
)
def test_only_a_damaged_record_is_decoded_again(chair, damage, lost):
    def replies(results):
        return [item["reply"] for item in results["sections"]["chair"]["items"]]

    expected = chair().results
    (log,) = STORE.rglob("*.jsonl")
    log.write_bytes(b"".join(damage(log.read_bytes().splitlines(keepends=True))))
    mended = chair().results
    assert (mended["counts"]["generated"], replies(mended)) == (lost, replies(expected))
    assert chair().results["counts"]["generated"] == 0
