"""Yes/no questions from COCO's annotations, drawn as POPE draws them. They are not the official POPE."""

from collections import Counter
from collections.abc import Collection, Sequence

from reliability_suite.data.coco import CocoImage
from reliability_suite.dimensions.pope.questions import PopeQuestion
from reliability_suite.propositions.english import existence_question
from reliability_suite.propositions.pairs import shuffled

PAIRS_PER_IMAGE = 2


def pope_questions(
    images: Sequence[CocoImage], categories: Collection[str], split: str, seed: int
) -> list[PopeQuestion]:
    """As many absent objects as present ones. The split decides which absent ones."""
    questions: list[PopeQuestion] = []
    for image in images:
        present = shuffled(image.categories, seed, image.id)[:PAIRS_PER_IMAGE]
        absent = shuffled(set(categories) - image.categories, seed, image.id)
        absent.sort(key=_temptation(image, images, split).__getitem__, reverse=True)
        for pair in zip(present, absent, strict=False):
            for category, label in zip(pair, ("yes", "no"), strict=True):
                number, text = len(questions) + 1, existence_question(category)
                questions.append(
                    PopeQuestion(question_id=number, image=image.path.name, text=text, label=label)
                )
    return questions


def _temptation(image: CocoImage, images: Sequence[CocoImage], split: str) -> Counter[str]:
    """How often each category occurs: anywhere if popular, or beside this image's objects if adversarial."""
    counts: Counter[str] = Counter()
    for other in images:
        weight = {"random": 0, "popular": 1, "adversarial": len(other.categories & image.categories)}[split]
        counts.update(dict.fromkeys(other.categories, weight))
    return counts
