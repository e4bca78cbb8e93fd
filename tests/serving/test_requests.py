"""What a served model sends, and how it takes each answer of a mock server."""

import json
import threading
import time
from pathlib import Path

import pytest
from PIL import Image, ImageCms

from reliability_suite import Decoding, load_model
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError, ModelError, SettingsError
from reliability_suite.models import ModelOptions, Request, open_model
from reliability_suite.models.scheduler import SHARD_IMAGES
from reliability_suite.results import Counts
from reliability_suite.runs.generation import get_traces
from tests.serving.conftest import KEY
from tests.serving.server import CUT, HANG, completion, serving
from tests.support import SCENES


def ask(server, decoding=None, **options):
    model = load_model(server.url, **{"retries": 2} | options)
    return model.generate([(SCENES[0], "Is it?")], decoding)[0].text


def stored_run(model, count):
    """Each request is about an image of its own, and its prompt is its number."""
    decoding, counts = model.resolve(Decoding()), Counts()
    requests = [Request(ImageFile.checked(SCENES[n]), str(n), decoding) for n in range(count)]
    traces = get_traces(model, requests, Path("store"), counts)
    return [traces[request].text for request in requests], counts


def test_a_request_is_greedy_and_has_the_image_before_the_prompt(server):
    server.reply = lambda _: " A star.\n"
    assert ask(server, Decoding(length=9), system_prompt="Be brief.", extra_body={"steps": 4}) == "A star."
    (asked,) = server.asked
    system, user = asked.body.pop("messages")
    assert asked.body == {"model": "mock", "max_tokens": 9, "temperature": 0, "stream": False, "steps": 4}
    assert system == {"role": "system", "content": "Be brief."}
    assert [part["type"] for part in user["content"]] == ["image_url", "text"]


def test_each_sampled_request_has_a_seed_of_its_own_that_the_runs_decides(server):
    model = load_model(server.url, concurrency=1)
    for seed in (1, 1, 2):
        model.generate([(SCENES[0], "a"), (SCENES[0], "b")], Decoding(temperature=0.7, top_p=0.9, seed=seed))
    seeds = [asked.body["seed"] for asked in server.asked]
    assert (seeds[:2], len(set(seeds))) == (seeds[2:4], 4)
    assert {(asked.body["temperature"], asked.body["top_p"]) for asked in server.asked} == {(0.7, 0.9)}


def test_the_server_gets_the_pixels_of_a_local_model_and_no_metadata(server):
    photograph, turned = Image.open(SCENES[0]).crop((0, 0, 60, 40)), Image.Exif()
    turned[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    photograph.save("turned.jpg", exif=turned, icc_profile=profile)
    Image.new("RGBA", (8, 8), (255, 0, 0, 0)).save("clear.png")
    Image.new("RGB", (8, 8), "red").save("keyed.png", transparency=(255, 0, 0))
    Image.new("I;16", (8, 8), 32896).save("deep.png")
    names = ["turned.jpg", "clear.png", "keyed.png", "deep.png"]
    load_model(server.url).generate([(name, name) for name in names])
    seen = {asked.prompt: asked.image for asked in server.asked}
    for name in names:
        assert (seen[name].tobytes(), seen[name].info) == (ImageFile.checked(Path(name)).load().tobytes(), {})
    assert (seen["turned.jpg"].size, seen["clear.png"].getpixel((0, 0))) == ((40, 60), (255, 255, 255))


@pytest.mark.parametrize(
    "field", [{"steps": 128}, {"block_length": 8}, {"order": "left_to_right"}, {"top_k": 5}, {"stop": ["."]}]
)
def test_decoding_that_the_api_lacks_is_refused(server, field):
    with pytest.raises(SettingsError, match=rf"cannot honour {next(iter(field))} = .*model\.extra_body"):
        ask(server, Decoding(**field))
    assert server.asked == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "float16"}, r"cannot honour model\.dtype"),
        ({"processor": {"max_pixels": 9}}, r"cannot honour model\.processor"),
        ({"steering": "steering.safetensors"}, r"cannot honour model\.steering"),
        ({"extra_body": {"max_tokens": 9}}, r"max_tokens is set by decoding\.length"),
        ({"extra_body": {"stream": True}}, "stream cannot be changed"),
        ({"revision": " "}, "revision"),
    ],
)
def test_options_that_would_not_apply_are_refused(server, options, message):
    with pytest.raises(SettingsError, match=message):
        load_model(server.url, **options)


def test_a_checkpoint_refuses_a_servers_options(checkpoint):
    with pytest.raises(SettingsError, match=r"cannot honour model\.revision"):
        load_model(checkpoint, revision="main")


def test_tokens_cannot_be_watched(server):
    with pytest.raises(SettingsError, match="cannot watch tokens"):
        load_model(server.url).generate([(SCENES[0], "?")], watch=[1])


@pytest.mark.parametrize(
    ("spelling", "error", "message"),
    [
        ("127.0.0.1:{}/v1", SettingsError, "starts with http://"),
        ("http://127.0.0.1:{}", ModelError, "404 Not Found .the address usually ends in /v1"),
        ("http://127.0.0.1:{}x/v1", SettingsError, "must be an address such as"),
        ("http:///v1", SettingsError, "must be an address such as"),
    ],
)
def test_a_wrong_address_is_explained(server, spelling, error, message):
    with pytest.raises(error, match=message):
        load_model(spelling.format(server.server_port))


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ((200, {"data": []}), r"lists no model, so set model\.name$"),
        ((200, {"data": [{"id": "a"}, {"id": "b"}]}), r"lists 2 models, so set model\.name: a, b$"),
        ((200, "<html>Sign in"), "did not send a list of models: <html>Sign in"),
        ((403, ""), r"answered 403 Forbidden; if it needs a key, set model\.api_key_env"),
    ],
)
def test_a_name_is_needed_unless_the_server_lists_one_model(server, listing, message):
    server.listing = listing
    with pytest.raises(ModelError, match=message):
        ask(server)
    assert (ask(server, name="b"), server.asked[0].body["model"]) == ("Yes", "b")


def test_a_server_of_one_model_does_not_stand_in_for_another(server):
    with pytest.raises(ModelError, match=r"serves 'mock' alone, and model\.name is 'next'"):
        ask(server, name="next")


@pytest.mark.parametrize("name", [None, "mock"])
def test_a_server_that_is_down_or_hangs_is_named_without_all_the_retries(server, name):
    server.listing = HANG
    with pytest.raises(ModelError, match=r"did not answer within 0\.03 s"):
        ask(server, name=name, timeout=0.03, retries=50)
    assert server.listings <= 3
    server.stop()
    with pytest.raises(ModelError, match=rf"the server at {server.url} cannot be reached: .*refused"):
        ask(server, name=name, retries=10_000)


@pytest.mark.slow
def test_a_server_that_restarts_is_waited_for(server):
    model = load_model(server.url, retries=12, timeout=0.5)
    server.troubles = [CUT]  # it ends the connection that is kept alive
    server.stop()

    def restart():
        time.sleep(0.2)
        with serving(server.server_port) as again:
            again.reply = lambda _: "Back"
            answered.wait(10)

    answered = threading.Event()
    threading.Thread(target=restart).start()
    assert model.generate([(SCENES[0], "?")])[0].text == "Back"
    answered.set()


@pytest.mark.parametrize(
    "trouble", [(429, "slow down"), (503, "loading"), (529, "overloaded"), CUT, HANG, ""]
)
def test_passing_trouble_is_retried(server, trouble):
    server.troubles = [trouble]
    assert (ask(server, timeout=0.3 if trouble == HANG else 60), len(server.asked)) == ("Yes", 2)


@pytest.mark.parametrize(
    ("answer", "message", "tries"),
    [
        (
            (400, {"error": {"message": "mock is not a multimodal model"}}),
            r"400 Bad Request to a request with the image COCO\w+\.jpg: mock is not a multimodal model$",
            1,
        ),
        ((422, {"detail": "Unexpected fields"}), "answered 422 .*: Unexpected fields$", 1),
        ((500, "oops"), "answered 500 .*: oops$", 3),
        ((401, ""), r"answered 401 Unauthorized; if it needs a key, set model\.api_key_env$", 1),
        ((200, "<html>"), "did not send a chat completion .*: <html>", 1),
        ((200, ""), "did not send a chat completion", 1),
        ((200, {"choices": []}), "did not send a chat completion", 1),
        (
            (200, {"error": {"message": "out of memory"}}),
            "did not send a chat completion .*: out of memory",
            1,
        ),
        (completion(7), "did not send a chat completion", 1),
        (completion(None), "sent a reply with no content", 1),
        (completion([]), "sent a reply with no content", 1),
        (completion(" \n"), "sent an empty reply", 3),
        (completion("", None), "sent an empty reply", 2),
        (completion(None, refusal="I cannot."), r"sent a refusal .*: I cannot\.", 1),
        (completion("", reasoning="Hm"), r"sent only reasoning in 128 tokens; raise decoding\.length", 1),
        (completion(None, "length", reasoning_content="Hm"), "sent only reasoning", 1),
        (completion("", "length"), "sent no text in 128 tokens", 1),
        (completion("A man", "content_filter"), "aborted its reply .*: finish_reason is content_filter", 1),
        (completion("A man", "abort"), "aborted its reply", 1),
        (CUT, "broke off the connection", 3),
        pytest.param(HANG, r"did not answer within 0\.3 s", 3, marks=pytest.mark.slow),
    ],
)
def test_a_failed_request_is_an_error_and_never_an_empty_reply(server, answer, message, tries):
    server.reply = lambda _: answer
    with pytest.raises(ModelError, match=message):
        ask(server, timeout=0.3 if answer == HANG else 60)
    assert len(server.asked) == tries


def test_an_empty_reply_is_the_models_own_only_while_the_server_still_writes(server):
    model = load_model(server.url)
    server.reply = lambda asked: "" if asked.prompt == "Silence!" else "Yes"
    assert [trace.text for trace in model.generate([(SCENES[0], "Silence!"), (SCENES[0], "?")])] == [
        "",
        "Yes",
    ]
    server.reply = lambda _: ""
    with pytest.raises(ModelError, match="sent an empty reply"):
        model.generate([(SCENES[1], "?")])


def test_text_in_parts_is_joined_without_the_reasoning(server):
    parts = [
        {"type": "thinking", "text": "No"},
        {"type": "text", "text": "Ye"},
        {"type": "text", "text": "s"},
    ]
    server.troubles = [completion(parts)]
    assert (ask(server), len(server.asked)) == ("Yes", 1)


def test_a_server_that_refuses_max_tokens_gets_the_newer_name(server):
    server.troubles = [(400, {"error": {"param": "max_tokens", "code": "unsupported_parameter"}})]
    load_model(server.url, concurrency=1).generate([(SCENES[0], "a"), (SCENES[0], "b")])
    lengths = [
        (asked.body.get("max_tokens"), asked.body.get("max_completion_tokens")) for asked in server.asked
    ]
    assert lengths == [(128, None), (None, 128), (None, 128)]


@pytest.mark.parametrize("options", [{"concurrency": 4}, {"batch_size": 4}])
def test_so_many_requests_are_in_flight_and_each_gets_its_own_reply(server, options):
    together, open_now, most = threading.Barrier(4, timeout=10), set(), []

    def reply(asked):
        open_now.add(asked.prompt)
        together.wait()
        most.append(len(open_now))
        time.sleep(0.01 * (int(asked.prompt) % 3))
        open_now.remove(asked.prompt)
        return asked.prompt

    server.reply = reply
    assert stored_run(load_model(server.url, **options), 12)[0] == [str(n) for n in range(12)]
    assert max(most) == 4


@pytest.mark.slow
def test_a_slow_request_does_not_hold_up_the_next_shard(server):
    count, all_asked, in_time = SHARD_IMAGES + 6, threading.Event(), []

    def reply(asked):
        if asked is server.asked[0]:
            in_time.append(all_asked.wait(10))
        elif len(server.asked) == count:
            all_asked.set()
        return "Yes"

    server.reply = reply
    stored_run(load_model(server.url), count)
    assert (in_time, len(server.asked)) == ([True], count)


def test_a_failure_starts_no_more_requests_and_those_in_flight_are_stored(server):
    def reply(asked):
        time.sleep(0.15)
        return "Yes"

    model = load_model(server.url, revision="1", concurrency=4)
    server.troubles, server.reply = ["Yes"] * 2 + [(400, "no")], reply
    with pytest.raises(ModelError, match="answered 400"):
        stored_run(model, 20)
    answered, server.reply = len(server.asked) - 1, lambda _: "Yes"
    assert 3 <= answered <= 5
    assert stored_run(model, 20)[1].reused == answered


def test_an_image_that_changes_is_an_error(server):
    model, path = load_model(server.url), Path("photo.jpg")
    path.write_bytes(SCENES[0].read_bytes())
    request = Request(ImageFile.checked(path), "?", model.resolve(Decoding()))
    path.write_bytes(SCENES[1].read_bytes())
    with pytest.raises(DataError, match="changed during the run"):
        list(model.stream([request]))


def test_nothing_is_stored_without_a_revision(server):
    assert [stored_run(load_model(server.url), 2)[1].generated for _ in range(2)] == [2, 2]
    assert not Path("store").exists()


def test_the_fingerprint_has_all_that_can_change_a_reply_and_nothing_else(server):
    def fingerprint(url=server.url, **options):
        return open_model(url, ModelOptions(**{"revision": "1"} | options)).fingerprint

    usual = fingerprint()
    same = [
        {"name": "mock"},
        {"api_key_env": "SERVER_KEY"},
        {"concurrency": 2},
        {"timeout": 9},
        {"retries": 0},
    ]
    assert {fingerprint(**options) for options in same} | {fingerprint(f"{server.url}/")} == {usual}
    other = [{"revision": "2"}, {"name": "next"}, {"system_prompt": ""}, {"extra_body": {"steps": 4}}]
    with serving() as second:
        changed = {fingerprint(**options) for options in other} | {fingerprint(second.url)}
    server.lists("later")
    assert len({usual, fingerprint(), *changed}) == 7


@pytest.mark.parametrize("variable", [None, "SERVER_KEY"])
def test_no_key_or_header_comes_from_the_environment(server, monkeypatch, tmp_path, variable):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Key: ambient\nAccept: ambient")
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ambient password ambient")
    monkeypatch.setenv("HOME", str(tmp_path))
    with serving() as other:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        ask(server, api_key_env=variable)
    headers = server.asked[0].headers
    assert (headers.get("authorization"), other.asked, other.listings) == (
        variable and f"Bearer {KEY}",
        [],
        0,
    )
    assert "ambient" not in json.dumps(headers)


def test_a_redirect_is_not_followed(server):
    with serving() as other:
        server.troubles, server.location = [(307, "")], f"{other.url}/chat/completions"
        with pytest.raises(ModelError, match="answered 307 Temporary Redirect; redirects are not followed"):
            ask(server, api_key_env="SERVER_KEY")
    assert other.asked == []


@pytest.mark.parametrize(
    "answer",
    [
        (401, f"...{KEY[-4:]} is wrong"),
        (400, f"{KEY} is wrong"),
        (400, f"{'.' * 290} {KEY}"),
        (400, f"...{KEY[-10:]} is wrong"),
        (400, KEY.replace("/", "%2F").replace("+", "%2B")),
        (200, f"<html>{KEY}"),
        completion(None, refusal=KEY),
    ],
)
def test_an_error_does_not_echo_the_key(server, answer):
    server.reply = lambda _: answer
    with pytest.raises(ModelError) as caught:
        ask(server, api_key_env="SERVER_KEY")
    assert not any(part in str(caught.value) for part in ("made-up", "6789"))


def test_a_reply_loses_the_key_but_not_a_word_that_is_a_placeholder_key(server, monkeypatch):
    server.reply = lambda _: f"There is none in {KEY}."
    assert ask(server, api_key_env="SERVER_KEY") == "There is none in [key]."
    monkeypatch.setenv("SERVER_KEY", "none")
    assert ask(server, api_key_env="SERVER_KEY").startswith("There is none")
    monkeypatch.setenv("SERVER_KEY", "")
    with pytest.raises(ModelError, match=r"model\.api_key_env names is not set to a key"):
        ask(server, api_key_env="SERVER_KEY")
