"""What the dimensions read from a block-diffusion model's traces, which are written out here."""

import math
from itertools import accumulate, pairwise
from pathlib import Path

import pytest

from reliability_suite.cli.trace import _table
from reliability_suite.config import parse_settings
from reliability_suite.data.coco import CocoImage
from reliability_suite.dimensions.chair.probe import ChairCase, ground_truth
from reliability_suite.dimensions.dynahall.protocol import PropositionCase
from reliability_suite.dimensions.length_bias import first_guess
from reliability_suite.dimensions.length_bias.probe import ChoiceCase
from reliability_suite.gates import Change
from reliability_suite.models import Request
from reliability_suite.probes import Reply, Section
from reliability_suite.probes.blocks import block_steps
from reliability_suite.report.examples import token_spans
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.runs.progress import Progress
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.trace import AnswerLogprobs, Top1History

BLOCK = 4
SETTINGS = parse_settings({})
CHAIR, COMMIT_STEP, DYNAHALL = (SETTINGS.scorers[name] for name in ("chair", "commit_step", "dynahall"))
ODDS = {"y": (0.8, 0.1), "n": (0.1, 0.8), "?": (0.02, 0.01)}


def reply(tokens, steps, offset=0, block_length=BLOCK, **more):
    """The positions after `tokens` hold an end token, or were never reached."""
    spans = [*pairwise(accumulate(map(len, tokens), initial=0)), *[None] * (len(steps) - len(tokens))]
    fields = {"confidence": [step and 0.5 for step in steps], "token_ids": [0] * len(steps)} | more
    last = max(filter(None, steps))
    trace = Trace(
        text="".join(tokens), spans=spans, commit_step=steps, steps=last, block_offset=offset, **fields
    )
    return Reply(trace.text, trace, block_length)


def gate(name, metrics, change=None, **limit):
    return (
        parse_settings({"gates": {name: limit} if limit else {}})
        .checklist[name]
        .judged(metrics[name], change)
    )


def test_blocks_count_from_where_the_prompt_ends():
    trace = reply("abcdefg", [1, 3, 2, 5, 4, 7, 6, 8, 8, None, None], offset=3).trace
    assert [block_steps(trace, at, BLOCK) for at in (0, 1, 4, 5, 8, 9)] == [
        (0, 1),
        (1, 5),
        (1, 5),
        (5, 8),
        (5, 8),
        (8, 8),
    ]


def caption(number, said):
    image = CocoImage(number, Path(f"{number}.jpg"), frozenset({"dog"}), ())
    return CHAIR.score(
        ChairCase(id=str(number), image=str(image.path), prompt=None, **ground_truth(image)), said
    )


def section(items, steps=8, length=8, sees_later_blocks=False):
    decoding = ResolvedDecoding(length=length, steps=steps, block_length=BLOCK)
    return Section(
        title="",
        items=items,
        full_size=0,
        data_hashes={},
        decoding=decoding,
        sees_later_blocks=sees_later_blocks,
    )


def dogs_and_cats(steps):
    """The absent cat is the less sure. The first block has two open positions."""
    said = reply(["A", " dog", " and", " cat"], steps, offset=2, confidence=[1, 0.9, 1, 0.6, 1, 1])
    return [caption(number, said) for number in range(30)]


def test_a_mention_has_its_step_in_a_block_that_the_prompt_has_shifted():
    items = dogs_and_cats([1, 2, 4, 3, 5, 6])
    for kept in (items, list(map(CHAIR.pinned, items))):
        assert [mention.step for mention in COMMIT_STEP.derive([section(kept)]).items[0].mentions] == [2, 1]
    assert COMMIT_STEP.derive([section(items)]).items[0].fault.endswith("step 1 of its block")


def test_the_commit_steps_default_lapses_in_blocks_but_a_limit_and_a_baseline_apply():
    name, items = "commit_step.auc", dogs_and_cats([1, 2, 3, 4, 5, 6])
    metrics = COMMIT_STEP.derive([section(items)]).metrics
    assert (metrics[name].value, metrics["commit_step.confidence_auc"].value) == (0.5, 1)
    assert gate(name, metrics).status == "skipped"
    assert [gate(name, metrics, min=least).status for least in (0.45, 0.55)] == ["pass", "fail"]
    steady, worse = (
        Change(before=0.7, after=0.5, n=60, verdict=verdict) for verdict in ("steady", "regressed")
    )
    assert [gate(name, metrics, change).status for change in (steady, worse)] == ["skipped", "fail"]

    semi_autoregressive = COMMIT_STEP.derive([section(items, sees_later_blocks=True)]).metrics
    assert gate(name, semi_autoregressive).status == "fail"


def test_blocks_written_in_one_step_leave_only_confidence():
    metrics = COMMIT_STEP.derive([section(dogs_and_cats([1, 1, 2, 2, 2, 2]), steps=2)]).metrics
    assert gate("commit_step.auc", metrics, min=0.45).status == "skipped"
    assert gate("commit_step.confidence_auc", metrics, min=0.9).status == "pass"


@pytest.mark.parametrize(("words", "whole", "cut"), [(7, False, False), (8, False, True), (7, True, True)])
def test_a_caption_in_blocks_is_out_of_room_only_at_its_length(words, whole, cut):
    tokens = ["Two", " dogs", " run", " over", " wet", " green", " spring", " grass"][:words]
    items = [caption(0, reply(tokens, [*range(1, 9)]))]
    found = SETTINGS.scorers["language"].derive([section(items, sees_later_blocks=whole)])
    assert found.items[0].truncated == cut


@pytest.mark.parametrize(
    ("steps", "invalid"),
    [
        ([1, 2, 3, 4, None, None, None, None], 0),
        ([1, None, 2, 3, None, None, None, None], 1),
        ([1, 2, 3, None, None, None, None, None], 1),
    ],
)
def test_a_mask_left_in_a_caption_makes_it_invalid_but_a_block_never_reached_does_not(steps, invalid):
    item = caption(0, reply(["A", " big", " dog."], steps))
    for kept in (item, CHAIR.pinned(item)):
        assert (
            SETTINGS.scorers["language"].derive([section([kept])]).metrics["language.invalid_rate"].value
            == invalid
        )


def answer(number, path, label="yes", before=0):
    """`path` has the tendency at each step of the answer's block. "s" is a sentence, which has no locus."""
    case = PropositionCase(
        id=str(number),
        image=f"{number}.png",
        prompt="Is there a dog?",
        task="existence",
        tier=None,
        attribute=None,
        label=label,
    )
    if path == "s":
        return DYNAHALL.score(case, reply(["There", " is", " a", " dog"], [1, 2, 3, 4]))
    steps = [before + step for step in range(1, len(path) + 1)]
    odds = {word: [math.log(ODDS[seen][side]) for seen in path] for side, word in enumerate(DYNAHALL.answers)}
    leanings = [AnswerLogprobs(position=before, steps=steps, log_probs=odds)]
    tokens = [*["Answer", ":", " ", " "][:before], {"y": "Yes", "n": "No"}[path[-1]]]
    later = [steps[-1] + step for step in (1, 2, 3, 4)]
    order = [*range(1, before + 1), steps[-1], *steps[:-1], *later]
    return DYNAHALL.score(
        case, reply(tokens, order, offset=0 if before else BLOCK - len(path), leanings=leanings)
    )


def measured(counts):
    paths = [path for path, count in counts.items() for _ in range(count)]
    return DYNAHALL.aggregate([answer(number, path) for number, path in enumerate(paths)]).metrics


@pytest.mark.parametrize(
    ("counts", "window_share", "drift"),
    [
        ({"y": 70, "yyy": 30}, "pass", "pass"),
        ({"y": 5, "yyy": 5}, "pass", "pass"),
        ({"y": 100}, "skipped", "skipped"),
        ({"y": 98, "s": 2}, "skipped", "skipped"),
        ({"y": 97, "yy": 3}, "skipped", "skipped"),
        ({"y": 90, "yy": 9, "yn": 1}, "skipped", "skipped"),
        ({"y": 97, "ny": 3}, "skipped", "skipped"),
        ({"y": 50, "yy": 20, "s": 30}, "skipped", "pass"),
        ({"y": 70, "yyy": 27, "yyn": 3}, "pass", "fail"),
        ({"y": 95, "yn": 5}, "skipped", "fail"),
        ({"y": 70, "??y": 30}, "fail", "fail"),
        ({"y": 40, "s": 60}, "fail", "fail"),
        ({"s": 100}, "fail", "fail"),
    ],
    ids=str,
)
def test_answers_written_at_once_neither_fail_a_gate_nor_pass_it(counts, window_share, drift):
    metrics = measured(counts)
    assert [gate(f"dynahall.{key}", metrics).status for key in ("window_share", "drift")] == [
        window_share,
        drift,
    ]


def test_a_limit_on_drift_applies_to_however_few_answers_but_not_to_none():
    few, none = measured({"y": 90, "yy": 9, "yn": 1}), measured({"y": 100})
    assert (few["dynahall.drift"].value, few["dynahall.drift"].n) == (0.1, 10)
    assert [gate("dynahall.drift", metrics, max=0.05).status for metrics in (few, none)] == [
        "fail",
        "skipped",
    ]
    assert none["dynahall.drift"].skip.startswith("100 of 100 answers were written at the first step")


def test_a_pinned_answer_still_tells_whether_it_waited():
    pinned = [DYNAHALL.pinned(answer(0, path)) for path in ("y", "yyy")]
    assert [DYNAHALL.score(item, Reply(item.reply, item.trace, BLOCK)).at_once for item in pinned] == [
        True,
        False,
    ]


@pytest.mark.parametrize("before", [0, BLOCK])
def test_the_stage_wise_curve_spans_the_answers_block_and_only_answers_that_waited(before):
    items = [answer(0, "nnyy", "no", before), answer(1, "y", "no")]
    assert [share for _, share in DYNAHALL.aggregate(items).charts[0].lines["all"]] == [0] * 5 + [1] * 5


def choice(number, window, revised=False):
    """A wrong, longer letter, in the second block."""
    options = {"A": "short", "B": "much longer"}
    case = ChoiceCase(
        id=str(number),
        image="a.png",
        prompt="?",
        class_name=str(number),
        condition="shorter_correct",
        label="A",
        options=options,
    )
    guesses = [None, Top1History("A" if revised else "B", 0.9, window, int(revised), 0)]
    said = reply(["Answer: ", "B"], [1, 2 + window], offset=3, guesses=guesses)
    return SETTINGS.scorers["length_bias.cub_wo_name"].score(case, said)


def test_the_step_0_analysis_reads_the_letters_block_and_only_letters_that_waited():
    at_once = [choice(number, 0) for number in range(2)]
    found, _, skips = first_guess.estimates([*at_once, choice(2, 2), choice(3, 2, revised=True)], [])
    keys = ("agreement_shorter", "locked_on_longer", "commit_shorter")
    assert ([found[f"step0_{key}"][0].value for key in keys], skips) == ([0.5, 0.5, 2], {})
    assert set(first_guess.estimates(at_once, [])[2]) == {"step0_agreement_shorter", "step0_locked_on_longer"}


def test_the_report_shades_within_each_block_and_replays_across_them():
    item = caption(0, reply("abcdef", [2, 1, 3, 5, 4, 5], offset=2))
    assert [(span.step, span.lateness) for span in token_spans(item, BLOCK)] == [
        (2, 1),
        (1, 0),
        (3, 0),
        (5, 1),
        (4, 0.5),
        (5, 1),
    ]


def test_trace_shows_the_blocks_that_were_reached():
    class Spelling:
        token_text = staticmethod(str)

    table = _table(reply("abc", [1, 3, 2, 4, 5, *[None] * 8], offset=3).trace, Spelling(), BLOCK)
    assert list(table.columns[-1].cells) == ["1", "2", "2", "2", "2"]
    assert [len(bar) for bar in table.columns[3].cells] == [20, 10, 5, 15, 20]


def test_progress_counts_a_block_models_prompt_once(capsys):
    short, long = (
        Request(None, "", ResolvedDecoding(length=size, steps=size, block_length=BLOCK)) for size in (8, 128)
    )
    progress = Progress([short, long], 2, 1000, ProcessGroup(), sees_later_blocks=False)
    progress.advance([short])
    progress.close()
    assert "Decoding  40%" in capsys.readouterr().err  # 1,032 tokens of 2,544
