"""The size and order of lots, and the forecast that rests on them."""

from pathlib import Path

import pytest

from reliability_suite.data.images import ImageFile
from reliability_suite.models import Request
from reliability_suite.models.batching import by_image
from reliability_suite.runs.forecast import Forecast
from reliability_suite.runs.lots import MOST_IMAGES, Backlog
from reliability_suite.sampling import ResolvedDecoding

SHORT, LONG = (ResolvedDecoding(length=size, steps=size, block_length=size) for size in (2, 128))


def asked(images, decoding=SHORT, prompts=("a", "b")):
    return [Request(ImageFile(Path(), str(image)), one, decoding) for one in prompts for image in images]


def lots_of(backlog):
    while backlog:
        lot = backlog.take(lambda image: True)
        backlog.strike(lot)
        yield lot


def test_lots_hold_whole_images_and_shrink_near_the_end_only_in_company():
    requests = asked(range(10 * MOST_IMAGES))
    alone, shared = (list(lots_of(Backlog(requests, processes))) for processes in (1, 4))
    for lots in (alone, shared):
        assert sum(map(len, lots)) == len({request for lot in lots for request in lot}) == len(requests)
        assert all(len(some) == 2 for lot in lots for some in by_image(lot).values())
    assert {len(by_image(lot)) for lot in alone} == {MOST_IMAGES}
    sizes = [len(by_image(lot)) for lot in shared]
    assert (sizes[0], sizes[-2], sizes) == (MOST_IMAGES, 4, sorted(sizes, reverse=True))


def test_an_image_that_another_process_holds_is_left_and_taken_once_it_is_free():
    backlog = Backlog(asked(range(3)), 1)
    backlog.strike(backlog.take(lambda image: image != "1"))
    assert backlog.take(lambda image: False) == []
    assert backlog.take(lambda image: True) == asked([1])


def test_captions_come_early_even_if_they_were_asked_last():
    lots = lots_of(Backlog(asked(range(1000)) + asked(range(1000, 1200), LONG), 1))
    assert [{request.decoding for request in next(lots)} for _ in range(2)] == [{SHORT}, {LONG}]


def test_the_forecast_weighs_by_work_until_it_has_timed_each_sort():
    answers, captions = asked(range(50)), asked(range(50, 100), LONG)
    forecast = Forecast(answers + captions, image_tokens=1000)
    assert forecast.seconds_left(1) is None
    forecast.timed(answers, 10)
    forecast.stored(answers)
    assert forecast.seconds_left(10) == pytest.approx(10 * 64 * 1128 / 1002, rel=0.001)
    forecast.timed(captions[:10], 20)
    forecast.stored(captions[:10])
    assert forecast.seconds_left(30) == pytest.approx(180)
    assert forecast.seconds_left(15) == pytest.approx(90)  # as if another process had done half
