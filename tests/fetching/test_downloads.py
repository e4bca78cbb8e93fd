"""Servers and disks that misbehave, met through the command."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock

from reliability_suite.dimensions.demographics.downloads import FAIRFACE
from reliability_suite.dimensions.dynahall.downloads import GQA_GRAPHS
from reliability_suite.dimensions.length_bias.downloads import CLASS_FOLDERS, MCQA
from reliability_suite.dimensions.pope.downloads import POPE
from reliability_suite.downloads import client
from tests.fetching import published
from tests.fetching.conftest import visible
from tests.fetching.published import url
from tests.support import DEMO_DATA, SCENES

PAGE = b"\n<!DOCTYPE html><html><body>Please sign in</body></html>"
DOGS = CLASS_FOLDERS["dogs"]
DOG_FILES = sum(len([*folder.iterdir()]) for folder in published.CLASSES)
QUESTIONS = Path("data/pope/coco_pope_random.json")


def path_of(source):
    return "/" + url(source).partition("://")[2]


@pytest.fixture
def dogs(sources, server):
    sources("length_bias")
    return path_of(DOGS)


@pytest.fixture
def pope(sources):
    sources("pope")
    return path_of(POPE["random"])


def starts(server, path):
    return [request.start for request in server.downloads(path)]


def test_a_cut_download_goes_on_from_where_it_stopped(dogs, server, data):
    server.faults[dogs] = [("cut", 1000)] * 6
    assert data("fetch", "dogs").code == 0
    assert starts(server, dogs) == list(range(0, 7000, 1000))
    assert len(visible("data/dogs")) == DOG_FILES


def test_the_next_fetch_resumes_and_no_partial_file_is_seen_between(dogs, server, data):
    server.faults[dogs] = [("cut", 5000), *[("cut", 0)] * 3]
    first = data("fetch", "dogs")
    assert (first.code, visible("data/dogs")) == (1, [])
    assert "images.tar broke off after 5,000 bytes" in first.output
    assert data("check", "dogs").code == 1

    server.sent.clear()
    assert data("fetch", "dogs").code == 0
    assert server.downloads() == [(dogs, 5000, len(server.files[dogs]) - 5000)]
    assert [path.name for path in Path("data/dogs").glob(".*") if path.name != ".fetch.lock"] == []


@pytest.mark.parametrize(
    "change", ["ignores ranges", "names no version", "has a new file", "has a shorter file"]
)
def test_it_starts_again_if_the_server(change, dogs, server, data):
    whole = server.files[dogs]
    server.versions = change != "names no version"
    if change.startswith("has"):
        server.files[dogs] = b"\1" * (len(whole) + 9000)
    kept = len(whole) + 10 if change == "has a shorter file" else 5000
    server.faults[dogs] = [("cut", kept), *[503] * 3]
    assert data("fetch", "dogs").code == 1

    server.files[dogs], server.ranges = whole, change != "ignores ranges"
    assert data("fetch", "dogs").code == 0
    assert server.downloads(dogs)[-1] == (dogs, 0, len(whole))
    assert len(visible("data/dogs")) == DOG_FILES


def test_a_server_that_ignores_ranges_and_always_cuts_is_given_up(dogs, server, data):
    server.ranges, server.faults[dogs] = False, [("cut", 5000)] * 20
    assert data("fetch", "dogs").code == 1
    assert starts(server, dogs) == [0] * 4


def test_a_busy_server_is_asked_again(pope, server, data):
    server.faults[pope] = [503, 429]
    assert data("fetch", "pope").code == 0


def test_a_wrong_checksum_keeps_nothing(pope, server, data):
    right = server.files[pope]
    server.files[pope] = right.replace(b'"yes"', b'"no" ', 1)
    outcome = data("fetch", "pope")
    assert (outcome.code, visible("data")) == (1, [])
    assert "coco_pope_random.json has the wrong checksum" in outcome.output
    server.files[pope] = right
    assert data("fetch", "pope").code == 0
    assert (QUESTIONS.read_bytes(), starts(server, pope)) == (right, [0, 0])


def test_the_real_questions_have_the_pinned_checksums(real_data, server, data):
    for source in POPE.values():
        content = (real_data / "pope" / source.addresses[0].name).read_bytes()
        assert len(content) == source.addresses[0].size
        server.publish(url(source), content)
    assert data("fetch", "pope").code == 0
    assert "500 images: about" in data("check", "coco").output.replace(" or more", "")


SCENE = "/images.cocodataset.org/val2014/" + SCENES[0].name
KINDS = {
    "pope": path_of(POPE["random"]),
    "mcqa": path_of(MCQA["cub_with_name"]),
    "fairface": path_of(FAIRFACE["0.25"]),
    "cub": path_of(CLASS_FOLDERS["cub"]),
    "gqa": path_of(GQA_GRAPHS),
    "coco": SCENE,
}
USED_BY = {"pope": "pope", "fairface": "demographics", "gqa": "dynahall", "coco": "chair"}


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("fault", ["404", "page", "silently cut"])
def test_what_is_not_the_file_never_gets_its_name(name, fault, sources, server, data):
    sources(USED_BY.get(name, "length_bias"))
    path = KINDS[name]
    if fault == "404":
        del server.files[path]
    elif fault == "page":
        server.files[path] = PAGE
    else:
        server.lengths, server.faults[path] = False, [("cut", len(server.files[path]) * 2 // 3)]
    outcome = data("fetch", name)
    [failure] = [line for line in outcome.output.splitlines() if line.startswith("FAILED")]
    assert outcome.code == 1
    assert Path(path).name in failure
    causes = {"404": ["answered 404"], "page": ["a web page"]}.get(
        fault, ["checksum", "damaged", "not a whole"]
    )
    assert any(cause in failure for cause in causes), failure
    kept = visible(f"data/{name}")
    assert kept == [] if name != "coco" else len(kept) == 2 + len(SCENES) - 1  # the others still come
    assert not [*Path("data", name).rglob("*.part")]


def test_one_failure_does_not_stop_other_datasets(dogs, server, data):
    del server.files[KINDS["cub"]]
    assert data("fetch").code == 1
    assert (visible("data/cub"), len(visible("data/dogs"))) == ([], DOG_FILES)


def test_a_host_without_the_images_is_not_asked_for_all(sources, server, data):
    sources("chair")
    server.files = {path: content for path, content in server.files.items() if not path.endswith(".jpg")}
    assert data("fetch").code == 1
    assert sum(path.endswith(".jpg") for path in server.asked) <= 10 + client.CONNECTIONS


def test_an_unreachable_mirror_is_named_without_its_password(pope, server, data):
    server.close()
    outcome = data("fetch", "pope", f"--mirror={server.url.replace('//', '//me:secret@')}")
    assert outcome.code == 1
    assert f"{server.url}{pope} cannot be reached" in outcome.output
    assert "refused" in outcome.output
    assert "secret" not in outcome.output


def test_fairface_follows_hf_endpoint(sources, server, data, monkeypatch):
    sources("demographics")
    monkeypatch.delenv("RELIABILITY_DATA_MIRROR")
    server.files = {path.removeprefix("/huggingface.co"): content for path, content in server.files.items()}
    assert data("fetch").code == 0


@pytest.mark.parametrize("announced", [True, False])
def test_a_file_far_larger_than_expected_is_refused(announced, pope, server, data, monkeypatch):
    monkeypatch.setattr(client, "_LEAST_LIMIT", 0)
    server.files[pope], server.lengths = bytes(10**6), announced
    assert "is over 736 kB, and should be about 368 kB" in data("fetch", "pope").output
    assert not [*Path("data").rglob("*.part")]


def test_too_little_room_is_seen_before_downloading(dogs, data, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100_000))
    outcome = data("fetch", "dogs")
    assert (outcome.code, visible("data/dogs")) == (1, [])
    assert "dogs has 100 kB" in outcome.output


@pytest.mark.parametrize(
    ("name", "on", "room"), [("dogs", "length_bias", 3), ("dogs", "length_bias", 60), ("coco", "chair", 50)]
)
def test_a_disk_that_fills_loses_nothing(name, on, room, sources, data, monkeypatch):
    """It fills at the download, at the unpacking, and among single images."""
    sources(on)
    opened, real_open = [], Path.open

    def open_(path, mode="r", *rest, **options):
        file = real_open(path, mode, *rest, **options)
        if mode in ("wb", "ab") and name in path.parts:
            opened.append(path)
            if len(opened) >= room or (room == 3 and path.suffix == ".part"):
                file.close()
                return real_open(Path("/dev/full"), "wb")
        return file

    if not Path("/dev/full").exists():
        pytest.skip("there is no /dev/full")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_)
        outcome = data("fetch", name)
    assert outcome.code == 1
    assert f"data/{name}: {os.strerror(errno.ENOSPC)}" in outcome.output
    for image in Path("data", name).rglob("*.jpg"):
        assert image.read_bytes() == (DEMO_DATA / image.relative_to("data")).read_bytes()
    assert data("check", name).code == 1
    assert data("fetch", name).code == 0


def test_two_fetches_do_not_write_one_folder(pope, data):
    Path("data/pope").mkdir(parents=True)
    with FileLock("data/pope/.fetch.lock"):
        assert "another fetch is writing to" in data("fetch", "pope").output
    assert visible("data") == []


@pytest.mark.parametrize(
    ("name", "stop", "code"),
    [("dogs", signal.SIGINT, 2), ("dogs", signal.SIGKILL, -9), ("coco", signal.SIGINT, 2)],
)
def test_a_fetch_stopped_while_the_server_stalls_can_be_resumed(name, stop, code, sources, server, data):
    sources("chair", "length_bias")
    path = path_of(DOGS) if name == "dogs" else SCENE
    server.faults[path] = [("stall", 30_000 if name == "dogs" else 100)]
    line = [sys.executable, "-m", "reliability_suite", "data", "fetch", name, "--data=data", "--yes"]
    with subprocess.Popen(
        line,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        assert server.stalled.wait(120)
        while name == "dogs" and not any(part.stat().st_size for part in Path("data/dogs").glob(".*.part")):
            assert process.poll() is None
        process.send_signal(stop)
        output, _ = process.communicate(timeout=50)  # less than the wait for a silent server
    assert (process.returncode, "Traceback" in output) == (code, False), output
    assert not [*Path("data").rglob(Path(path).name)]

    assert data("fetch", name).code == 0
    assert starts(server, path)[1] > 0 or name == "coco"
