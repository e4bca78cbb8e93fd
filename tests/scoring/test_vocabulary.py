import pytest

from reliability_suite.errors import DataError
from reliability_suite.scoring import Mention, Vocabulary, find_objects


def test_the_default_is_cached_and_cannot_be_changed_through_its_words():
    coco = Vocabulary.coco()
    coco.words["dog"].clear()
    assert coco is Vocabulary.coco()
    assert len(coco.categories) == 80
    assert "puppy" in coco.words["dog"]


def test_another_list_of_objects():
    shapes = Vocabulary({"circle": ["disc"], "square": [], "cross": ["plus sign"], "star": []})
    mentions = find_objects("Two crosses, an orange disc, plus signs, a dog, squares and no star.", shapes)
    assert [mention.category for mention in mentions] == ["cross", "circle", "cross", "square"]


def test_words_do_not_depend_on_the_order_given():
    words = Vocabulary({"star": [], "circle": ["Ring", "disc", "ring"]}).words
    assert list(words.items()) == [("circle", ["circle", "disc", "ring"]), ("star", ["star"])]


def test_a_listed_word_outranks_a_plural():
    vocabulary = Vocabulary({"glass": [], "spectacles": ["glasses"]})
    assert find_objects("glasses", vocabulary) == [Mention("spectacles", 0, 7)]


def test_an_untidy_table():
    vocabulary = Vocabulary.from_table("\ufeffCircle,  Round  Thing ,disc,\r\n\r\n star \r\n")
    assert vocabulary.words == {"circle": ["circle", "disc", "round thing"], "star": ["star"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (" \n,\n", "empty"),
        ("circle, ring\n\nstar, Ring", "line 3: 'ring' is under both 'circle' and 'star'"),
        ("circle, star\nstar", "line 2"),
        ("circle, ???", "line 1"),
    ],
)
def test_a_bad_table(table, message):
    with pytest.raises(DataError, match=message):
        Vocabulary.from_table(table)


@pytest.mark.parametrize(
    ("words", "message"),
    [({}, "no categories"), ({"circle": "disc"}, "must be a list"), ({"a": ["x"], "b": ["x"]}, "both")],
)
def test_a_bad_mapping(words, message):
    with pytest.raises(DataError, match=message):
        Vocabulary(words)
