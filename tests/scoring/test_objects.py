import pytest

from reliability_suite.scoring import find_objects


def categories(caption):
    return ", ".join(mention.category for mention in find_objects(caption))


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("busses, an airbus and two collies", "bus, airplane, dog"),
        ("Policemen, ladies, thieves and grandchildren", "person, person, person, person"),
        ("calves, oxen, mice, ponies and flamingoes", "cow, cow, mouse, horse, bird"),
        ("Blue skies at three o'clock", ""),
        ("a teddy-bear and a hot-dog", "teddy bear, hot dog"),
        ("a cat/dog", "cat, dog"),
        ("It is a cat.The dog waits.", "cat, dog"),
        ("a hair dryer and a racquet", "hair drier, tennis racket"),
        ("a horse-drawn cart", "horse"),
        ("dog dog dog", "dog, dog, dog"),
    ],
)
def test_forms(caption, expected):
    assert categories(caption) == expected


@pytest.mark.parametrize("gap", [". ", ", ", "\n", "\n- ", "\n* ", " - ", "; ", "/", " * "])
def test_a_name_does_not_cross_a_boundary(gap):
    assert categories(f"It is hot{gap}dogs pant") == "dog"
    assert categories(f"a baby{gap}elephants") == "person, elephant"


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a microwave oven", "microwave"),
        ("two toaster ovens", "toaster"),
        ("a stove top oven", "oven"),
        ("a computer mouse and computer monitors", "mouse, tv"),
        ("a passenger plane", "airplane"),
        ("a toilet bowl", "toilet"),
        ("train cars", "train"),
        ("a TV remote", "remote"),
        ("a TV monitor", "tv"),
        ("a pickup truck and a tabby cat", "truck, cat"),
        ("a microwave, oven and sink", "microwave, oven, sink"),
        ("the baby's dog", "person, dog"),
        ("a bus driver", "bus, person"),
        ("a baby girl", "person"),
    ],
)
def test_compounds(caption, expected):
    assert categories(caption) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("an orange shirt", ""),
        ("an orange striped cat", "cat"),
        ("an orange and white bus", "bus"),
        ("an orange building on a hill", ""),
        ("The kite is bright orange.", "kite"),
        ("red, orange, and yellow kites", "kite"),
        ("an orange", "orange"),
        ("An orange rolls away.", "orange"),
        ("an orange perched on a bowl", "orange, bowl"),
        ("an apple, an orange and a banana", "apple, orange, banana"),
        ("an orange and green grapes", "orange"),
        ("orange slices", "orange"),
        ("a remote area", ""),
        ("a remote, snowy valley", ""),
        ("The farm is very remote.", ""),
        ("a remote control", "remote"),
        ("A remote lies on the couch.", "remote, couch"),
        ("a ski slope", ""),
        ("a jet ski", ""),
        ("people ski on a hill", "person"),
        ("a remote-controlled airplane", "airplane"),
        ("a bus stop by the train station", ""),
        ("A bus stops.", "bus"),
        ("a roll of toilet paper", ""),
        ("a man skiing", "person"),
        ("A man skis down the hill.", "person"),
        ("learning to ski", ""),
        ("a man on skis", "person, skis"),
        ("one ski in the snow", "skis"),
        ("A man ties his tie.", "person, tie"),
        ("a towel next to sink", "sink"),
        ("On the train a man sleeps.", "train, person"),
        ("On a crowded train a man sleeps.", "train, person"),
        ("a dog-shaped cake by a man-made lake", "cake"),
        ("a bird's-eye view", ""),
        ("The toilet has its seat up.", "toilet"),
        ("an empty seat", "chair"),
    ],
)
def test_senses(caption, expected):
    assert categories(caption) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("no dog", ""),
        ("a street free of cars", ""),
        ("There are no other people.", ""),
        ("no cars, trucks, or buses", ""),
        ("no trees or benches", ""),
        ("neither a cat nor a dog", ""),
        ("no sign of a passenger train", ""),
        ("a horse without a rider", "horse"),
        ("I don\u2019t see any cats.", ""),
        ("There doesn't seem to be a fork.", ""),
        ("He is not wearing a tie.", ""),
        ("A dog is not present.", ""),
        ("no dog, but a cat", "cat"),
        ("no cars and a bus", "bus"),
        ("With no cars, people cross freely.", "person"),
        ("With no cars, a dog or two can play.", "dog"),
        ("No, a dog.", "dog"),
        ("No doubt dogs like it.", "dog"),
        ("a man with no shirt riding horses", "person, horse"),
        ("a no parking sign by a car", "car"),
        ("not only a dog", "dog"),
        ("not far from a bench", "bench"),
        ("The cat is not on the bed.", "cat, bed"),
        ("She does not see the dog.", "dog"),
        ("The face of the dog is not visible.", "dog"),
    ],
)
def test_negation(caption, expected):
    assert categories(caption) == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("\u0130\u0130 Stra\u00dfe \ufb01ne DOG", ["DOG"]),
        ("cafe\u0301 \U0001f436cat\U0001f436", ["cat"]),
        ("a coupe\u0301 and a coup\u00e9", ["coupe\u0301", "coup\u00e9"]),
        ("**Wine  Glasses**, _cup_", ["Wine  Glasses", "cup"]),
        ("the dog\u2019s bowl, the cats' bed", ["dog", "bowl", "cats", "bed"]),
        ("<s>horse<br>cow<table></s>", ["horse", "cow"]),
        ("a baby elephant by a microwave oven", ["baby elephant", "microwave oven"]),
        ("a toilet, its seat, a sink", ["toilet", "sink"]),
    ],
)
def test_spans_index_the_original_text(caption, expected):
    assert [caption[mention.start : mention.end] for mention in find_objects(caption)] == expected


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("A bicycle seat in the rain", ["bicycle"]),
        ("The bike's worn leather seat", ["bicycle"]),
        ("A cat on the seat of a red motorcycle", ["cat", "motorcycle"]),
        ("A bicycle with a basket and a brown seat", ["bicycle"]),
        ("A bicycle leans on a wall. Its seat is torn.", ["bicycle"]),
        ("A scooter is parked. A helmet rests on the seat.", ["motorcycle"]),
        ("The bicycle is blue, and it has a black seat.", ["bicycle"]),
        ("A man parks his bike and takes a seat.", ["person", "bicycle", "chair"]),
        ("A bicycle stands near a seat.", ["bicycle", "chair"]),
        ("A bike leans on the stadium seats.", ["bicycle", "chair"]),
        ("A bike is on a bus. The seat is empty.", ["bicycle", "bus", "chair"]),
        ("These are remote controllers.", ["remote"]),
        ("There is remote on the bed.", ["remote", "bed"]),
        ("The farm is remote.", []),
        ("Two giraffes, an adult and a baby, graze.", ["giraffe"]),
        ("Three sheep in a field: one male and two females.", ["sheep"]),
        ("Two zebras (a mother and a foal) drink.", ["zebra", "horse"]),
        ("The larger elephant appears to be an adult.", ["elephant"]),
        ("One of the birds is a female.", ["bird"]),
        ("An elephant walks with her baby.", ["elephant"]),
        ("Beside the horse is an adult.", ["horse", "person"]),
        ("A dog runs, and there is an adult.", ["dog", "person"]),
        ("The dog is with an adult.", ["dog", "person"]),
        ("The cat is watching a baby.", ["cat", "person"]),
        ("Two dogs run to an adult and a baby.", ["dog", "person", "person"]),
        ("Two dogs, an adult and a child play.", ["dog", "person", "person"]),
        ("A woman with a dog holds her baby.", ["person", "dog", "person"]),
        ("A horse grazes. An adult watches.", ["horse", "person"]),
        ("Tulips in a flower bed", []),
        ("Fish on a bed of white rice", []),
        ("A dog in the bed of a pickup", ["dog", "truck"]),
        ("A bed by a flower", ["bed"]),
        ("A pitcher of water", []),
        ("A pitcher on the mound", ["person"]),
        ("A zip tie and a silk tie", ["tie"]),
        ("The wall bears the name of a shop.", []),
        ("Two crates bear a stamp.", []),
        ("A sign that bears no text", []),
        ("The plaque bears inscriptions.", []),
        ("The table seats six.", ["dining table"]),
        ("Brown bears a few feet apart", ["bear"]),
        ("A man feeds the bears a fish.", ["person", "bear"]),
        ("She gives her pet bear a hug.", ["bear"]),
    ],
)
def test_a_word_takes_its_sense_from_the_words_around_it(caption, expected):
    assert [mention.category for mention in find_objects(caption)] == expected
