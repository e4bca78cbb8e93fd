"""Shards, chunks, batches and progress. None of them needs a model."""

import re
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reliability_suite.data.images import ImageFile
from reliability_suite.errors import OutOfMemoryError
from reliability_suite.models.scheduler import SHARD_IMAGES, Batcher, Request, WorkQueue, chunks
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.runs.progress import Progress
from reliability_suite.sampling import ResolvedDecoding, Trace

SHORT, LONG = (ResolvedDecoding(length=size, steps=size, block_length=size) for size in (2, 128))


def asked(images, decoding=SHORT, prompts=("a", "b")):
    return [
        Request(ImageFile(Path(), str(image)), prompt, decoding) for prompt in prompts for image in images
    ]


def by_image(requests):
    return Counter(request.image for request in requests)


def shards_of(queue):
    while queue:
        shard = queue.take(lambda image: True)
        queue.mark_done(shard)
        yield shard


def test_shards_hold_whole_images_and_shrink_near_the_end_only_in_company():
    requests = asked(range(10 * SHARD_IMAGES))
    alone, shared = (list(shards_of(WorkQueue(requests, processes))) for processes in (1, 4))
    for shards in (alone, shared):
        assert (
            sum(map(len, shards)) == len({request for shard in shards for request in shard}) == len(requests)
        )
        assert all(count == 2 for shard in shards for count in by_image(shard).values())
    assert {len(by_image(shard)) for shard in alone} == {SHARD_IMAGES}
    sizes = [len(by_image(shard)) for shard in shared]
    assert (sizes[0], sizes[-2], sizes) == (SHARD_IMAGES, 4, sorted(sizes, reverse=True))


def test_an_image_that_another_process_holds_is_left_and_taken_once_it_is_free():
    queue = WorkQueue(asked(range(3)), 1)
    queue.mark_done(queue.take(lambda image: image != "1"))
    assert queue.take(lambda image: False) == []
    assert queue.take(lambda image: True) == asked([1])


def test_captions_come_early_even_if_they_were_asked_last():
    shards = shards_of(WorkQueue(asked(range(1000)) + asked(range(1000, 1200), LONG), 1))
    assert [{request.decoding for request in next(shards)} for _ in range(2)] == [{SHORT}, {LONG}]


def test_a_chunk_holds_whole_images_and_each_request_once():
    mixed = asked([0, 2]) + asked([1], LONG) + asked([3]) + asked([0])
    assert [set(chunk) for chunk in chunks(mixed, 3)] == [set(asked([0, 2, 3])), set(asked([1], LONG))]
    assert sum(map(len, chunks(mixed, 3))) == 8


def traces_for(batch):
    return [Trace(text=request.image.digest) for request in batch]


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=60), st.integers(1, 40), st.integers(1, 20000))
def test_a_batch_keeps_to_its_rows_its_budget_and_little_padding(lengths, most_rows, budget):
    tokens = dict(zip(asked(range(len(lengths)), prompts="a"), lengths, strict=True))
    batches = list(Batcher(pytest.fail).run(tokens, most_rows, lambda *_: budget, traces_for))
    assert Counter(request for batch in batches for request in batch) == Counter(tokens.keys())
    for batch in batches:
        used = [tokens[request] for request in batch]
        padded = len(batch) * max(used)
        assert 1 <= len(batch) <= most_rows
        assert padded <= budget or len(batch) == 1
        assert sum(used) >= 0.97 * padded or padded - max(used) < budget / 8
        assert all(trace.text == request.image.digest for request, trace in batch.items())


def test_a_batch_that_runs_out_of_memory_is_halved_for_its_bucket_alone():
    tried = []

    def decode(batch):
        tried.append(len(batch))
        if batch[0].decoding == LONG and len(batch) > 2:
            raise OutOfMemoryError("full")
        return traces_for(batch)

    batcher = Batcher(lambda: tried.append(sys.exception() or "released"))
    for _ in range(2):
        list(batcher.run(dict.fromkeys(asked(range(4), LONG) + asked(range(4)), 10), 8, None, decode))
    assert tried == [8, "released", 4, "released", 2, 2, 2, 2, 8, 2, 2, 2, 2, 8]


def test_progress_and_its_eta_count_tokens(monkeypatch, capsys):
    answers, captions, clock = asked(range(50)), asked(range(50, 100), LONG), [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    progress = Progress(answers + captions, 200, 1000, ProcessGroup())
    for clock[0], stored in ((10, answers), (20, captions[:10]), (60, captions[10:50]), (99, captions[50:])):
        progress.advance(stored)
    progress.close()
    assert capsys.readouterr().err.splitlines() == [
        "Decoding   1%: 100/200 replies, 00:10 gone, about 12:00 left",  # 64 * 1128 / 1002 times the work
        "Decoding  50%: 150/200 replies, 01:00 gone, about 00:58 left",
        "Decoding 100%: 200/200 replies, 01:39 gone",
    ]


def test_on_a_terminal_one_line_is_redrawn(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    progress = Progress(asked([0]), 2, None, ProcessGroup())
    progress.advance(asked([0])[:1])
    progress.advance(asked([0])[1:])
    progress.close()
    assert re.fullmatch(
        r"\rDecoding  50%: 1/2 .* left\rDecoding 100%: 2/2 .* gone +\n", capsys.readouterr().err
    )
