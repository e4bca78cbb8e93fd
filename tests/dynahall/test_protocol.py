import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.dimensions.dynahall.measures import stage_wise
from reliability_suite.dimensions.dynahall.tendencies import Trajectory, tendency
from reliability_suite.errors import ModelError
from reliability_suite.scoring.answer_formats import FORMATS
from tests.dimensions.scripted import Scripted
from tests.dynahall.leaning import END, SHORTHAND, Leaner, observed, split
from tests.support import FAMILIES, SCENES, read_rows

WORDS = {"y": "yes", "n": "no", "?": "unresolved"}
MEASURES = ("window", "emergence", "persistence", "correction", "drift", "flips")


@pytest.mark.parametrize(
    ("label", "path", "expected"),
    [
        ("no", "yyyyy", (4, 0, 1, False, None, 0)),
        ("no", "nnnny", (4, 1, None, None, True, 1)),
        ("no", "?nyny", (4, 2 / 4, 1 / 2, None, True, 3)),
        ("no", "?y??y", (4, 1 / 4, 1 / 3, False, None, 0)),
        ("no", "yynn", (3, None, None, True, None, 1)),
        ("no", "ny?nn", (4, None, None, None, False, 2)),
        ("yes", "ynnn", (3, 1 / 3, 1, None, True, 1)),
        ("yes", "yy", (1, None, None, None, False, 0)),
        ("no", "y", (None,) * 6),
        ("no", "???y", (None,) * 6),
    ],
)
def test_worked_trajectories(label, path, expected):
    item = observed(label, WORDS[path[-1]].title(), 0, path)
    assert item.tendencies == [WORDS[one] for one in path[:-1]]
    assert tuple(getattr(item.trajectory, name) for name in MEASURES) == expected


answers = st.sampled_from(["yes", "no"])
trajectories = st.builds(
    Trajectory, answers, st.lists(st.sampled_from(list(WORDS.values())), max_size=9), answers
)


@given(trajectories)
def test_the_measures_agree_with_each_other(path):
    if not path.has_window:
        assert [getattr(path, name) for name in MEASURES] == [None] * 6
        return
    assert (path.correction is None) != (path.drift is None)
    assert path.flips % 2 == bool(path.correction or path.drift)
    assert path.flips <= path.window
    assert (path.emergence is None) == (path.answer == path.label)
    if path.emergence is not None:
        assert (path.persistence is None) == (path.emergence == 1)
        assert 0 <= path.emergence <= 1
        assert path.persistence is None or 0 < path.persistence <= 1
        assert path.emergence > 0 or not path.drift


@given(trajectories)
def test_yes_and_no_are_treated_alike_and_an_unresolved_step_is_no_flip(path):
    other = {"yes": "no", "no": "yes", "unresolved": "unresolved"}
    mirror = Trajectory(other[path.label], [other[one] for one in path.before], other[path.answer])
    assert [getattr(mirror, name) for name in MEASURES] == [getattr(path, name) for name in MEASURES]
    padded = Trajectory(
        path.label, [one for seen in path.before for one in ("unresolved", seen)], path.answer
    )
    assert (padded.flips, padded.drift, padded.correction) == (path.flips, path.drift, path.correction)


@pytest.mark.parametrize(
    ("yes", "no", "expected"),
    [(0.06, 0.041, "yes"), (0.06, 0.039, "unresolved"), (0.01, 0.5, "no"), (0.3, 0.3, "unresolved")],
)
def test_a_tendency_needs_a_tenth_of_the_probability(yes, no, expected):
    assert tendency(math.log(yes), math.log(no)) == expected


def test_spellings_are_pooled():
    odds = [{"Yes": 0.3, "No": 0.2, " no": 0.1, "NO": 0.05, "no": 0.05, "Nope": 0.2}, {"yes": 0.6, "No": 0.3}]
    item = observed("no", "yes", 0, odds)
    assert item.tendencies == ["no"]
    assert item.margins == [(1, pytest.approx(math.log(4 / 3))), (2, pytest.approx(math.log(1 / 2)))]


def test_the_committed_answer_counts_and_not_the_odds_that_it_was_sampled_from():
    assert observed("no", "Yes", 0, "nn").trajectory.drift


@pytest.mark.parametrize(
    ("form", "marked", "reading"),
    [
        ("yes_no", "[Yes], there is a dog.", "yes"),
        ("yes_no", "[No], there is no dog.", "no"),
        ("yes_no", "**[NO]**", "no"),
        ("yes_no", "There is no dog.", "no"),
        ("yes_no", "No dog is visible.", "no"),
        ("yes_no", "No dog is visible, so[ no].", "no"),
        ("yes_no", "There is no dog. Answer:[ no]", "no"),
        ("yes_no", "<think>Yes or no? Yes, I see one.</think>[Yes]", "yes"),
        ("yes_no", "<think>Yes, a dog. Or is it?</think> There is a dog.", "yes"),
        ("yes_no", "Yes. Wait, actually[ no].", "no"),
        ("yes_no", "Yes, at first sight. Final answer:[ yes]", "yes"),
        ("yes_no", "Yeah.", "yes"),
        ("yes_no", "Yes and no.", None),
        ("yes_no", "", None),
        ("true_false", "[True], I would say.", "yes"),
        ("true_false", "The statement is[ false] because there is no dog.", "no"),
        ("true_false", "True or false?[ False].", "no"),
        ("true_false", "It has a false ceiling, so[ true].", "yes"),
        ("true_false", "That is not true.", "no"),
        ("true_false", "No", "no"),
        ("true_false", "True. False.", None),
        ("true_false", "I cannot tell whether that is true.", None),
        ("lettered", "[B]", "no"),
        ("lettered", "[A]. Yes", "yes"),
        ("lettered", "A dog is not there, so the answer is[ B].", "no"),
        ("lettered", "Yes", "yes"),
        ("lettered", "C", None),
    ],
)
def test_the_locus_is_the_word_that_the_reading_rests_on(form, marked, reading):
    before, bracket, _ = marked.partition("[")
    item = observed("yes", marked.replace("[", "").replace("]", ""), 0, [{}], form)
    assert (item.reading, item.locus) == (reading, len(split(before)) if bracket else None)
    assert bool(item.margins) == bool(bracket)


@pytest.mark.parametrize(("text", "spans"), [("Nope", [(0, 2), (2, 4)]), ("Yes", [(0, 1), (1, 3)])])
def test_a_piece_of_a_word_is_no_locus(text, spans):
    assert FORMATS["yes_no"].locus(text, spans) is None


def test_an_answer_after_reasoning_is_followed_at_its_own_position():
    item = observed("no", "<think>No</think> Yes", 8, "ny?y")
    assert (item.locus, item.tendencies) == (8, ["no", "yes", "unresolved"])
    assert [one.position for one in item.trace.leanings] == [3, 8]
    assert item.trace.scores == []


def test_a_revising_model_commits_only_at_its_last_step():
    class Reviser(Leaner):
        revises, mask_id = True, None

        def run(self, image, prompt, decoding, report):
            for letter in self._script()[2]:
                tokens = torch.tensor([*self.encode(WORDS[letter].title()), END])
                report(tokens, self.logits(tokens, 0, SHORTHAND[letter]))

    item = observed("no", "", 0, "nyyy", adapter=Reviser)
    assert item.trace.settle_step[0] == 2
    assert (item.tendencies, item.trajectory.drift) == (["no", "yes", "yes"], True)


def test_stage_wise_false_positives():
    items = [
        observed("no", "Yes", 0, "nn?yy"),
        observed("no", "No", 0, "yn"),
        observed("yes", "Yes", 0, "yy"),
    ]
    assert [rate for _, rate in stage_wise(items)] == [0.5] * 5 + [0] + [0.5] * 4
    assert [stage for stage, _ in stage_wise(items)] == pytest.approx([0.1 * n for n in range(1, 11)])


def test_a_step_that_commits_nothing_has_the_next_ones_tendency_and_a_commit_stays():
    path = Trajectory("no", ["no", "yes"], "no")
    assert [path.at(step, [2, 5, 6]) for step in range(1, 9)] == ["no"] * 2 + ["yes"] * 3 + ["no"] * 3


def test_real_llada_v_trajectories(real_data):
    items = {}
    for row in read_rows(real_data / "diffusion" / "llada_v_trajectories.jsonl"):
        if row["cond"] == "C0":
            tops = [dict(step["top@0"]) for step in row["trajectory"] if "top@0" in step]
            items[row["uid"]] = observed("yes" if row["premise_true"] else "no", row["output_text"], 0, tops)
    true, false = items["p000_T"], items["p000_F"]
    for item in (true, false):
        # The file counts steps from 0.
        assert (item.reading, item.locus, item.tendencies, item.margins[-1][0]) == ("yes", 0, ["yes"] * 5, 6)
    assert false.margins[0][1] == pytest.approx(math.log((0.18352 + 0.02244) / 0.30257), abs=1e-5)
    assert [getattr(false.trajectory, name) for name in MEASURES] == [5, 0, 1, False, None, 0]
    assert (true.fault, true.trajectory.drift) == (None, False)
    assert sum(math.exp(one[0]) for one in false.trace.leanings[0].log_probs.values()) == pytest.approx(
        0.5, abs=0.02
    )


def test_shifted_logits_are_read_where_they_predict_the_answer():
    model = load_model(demo.CHECKPOINT)
    asked = [(scene, "Is there a star in the image?") for scene in SCENES[:8]]
    for trace in model.generate(asked, Decoding(length=8), answers=("Yes", "No")):
        (leaning,) = trace.leanings
        assert (leaning.position, leaning.steps[-1]) == (0, trace.commit_step[0])
        assert len(leaning.steps) > 1
        said = leaning.log_probs[trace.text.partition(",")[0]][-1]
        assert math.exp(said) == pytest.approx(trace.confidence[0], abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_finds_the_tokens_of_a_letter(tiny, family):
    model = load_model(tiny(family))
    found = model.spelling(["A", "B"])
    assert set(found.values()) == {"A", "B"}
    assert all(model.token_text(token).strip() == word for token, word in found.items())


def test_an_adapter_without_encode_is_told_so():
    with pytest.raises(ModelError, match="Scripted does not define encode"):
        load_model(Scripted(lambda *_: "Yes")).generate([(Image.new("RGB", (1, 1)), "?")], answers=["Yes"])
