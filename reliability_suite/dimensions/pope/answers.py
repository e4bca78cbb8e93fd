"""POPE answers that another harness wrote, joined to their questions."""

import difflib
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from reliability_suite.data.coco_folder import image_id_in
from reliability_suite.data.columns import are_questions, are_yes_or_no, role_of
from reliability_suite.data.records import check_row
from reliability_suite.data.replies import OPTION, ReplyColumn, Table, plain
from reliability_suite.dimensions.pope.questions import PopeQuestion
from reliability_suite.errors import DataError

_USUAL_COLUMNS = ("text", "answer", "ans", "prediction")
_LABEL = "the label"

# LLaVA keeps all splits in one file, and adds this much per place in the tuple to the ids.
_ID_OFFSET = 10_000_000
_SPLITS_BY_OFFSET = ("adversarial", "random", "popular")

_SENTENCE_END = re.compile(r"[\n.?!:]")
_SUBJECT = re.compile(r"\b(?:an?|any) (.{1,60}?)(?: (?:visible|present))? (?:in|on)\b")


class _Row(BaseModel):
    question_id: int | None = None
    prompt: str | None = Field(None, validation_alias=AliasChoices("prompt", "question", "query"))
    image: str | int | None = None


class Answer(_Row):
    reply: str
    label: str | None = None  # what `answer` held, where the layout says that it is the label


def read_answers(path: Path, named: str | None = None) -> tuple[dict[str, Answer], ReplyColumn]:
    table = Table(path, _Row)
    # In a question file that has had answers added, `text` is the question.
    asking = table.spellings("text") if are_questions(table.cells("text")) else []
    table.pass_over(asking)
    labelling = [] if named else _label_columns(table)
    table.pass_over(labelling)
    if not (named or table.candidates) and (asking or labelling):
        held = "a question, not an answer" if asking else "a label, not a reply"
        raise DataError(f"{path}: {(asking or labelling)[0]!r} holds {held}; name the replies with {OPTION}")
    if _has_sentences(table):  # then a bare yes or no under an unknown key is someone's reading of them
        unknown = (key for key in table.candidates if role_of(key) == "unknown")
        table.pass_over([key for key in unknown if are_yes_or_no(table.columns[key])])

    column = table.reply_column(_USUAL_COLUMNS, named)
    answers = {}
    for place, reply in table.replies(column).items():
        row = table.rows[place]
        about = check_row(row, _Row, place)
        question = next((str(row[key]) for key in asking if key in row and key not in column.keys), None)
        label = next((row[key] for key in labelling if key in row), None)
        known = about.model_dump() | {"prompt": about.prompt or question}
        answers[place] = check_row(known | {"reply": reply, "label": label}, Answer, place)
    column.check_not_labels(
        [(candidate.reply, table.texts(place, "label")) for place, candidate in answers.items()], _LABEL
    )
    return answers, column


def _label_columns(table: Table) -> list[str]:
    """`answer` is the label in the Hub's rows, which have `image_source`, and beside a `prediction`."""
    only_label = are_yes_or_no(table.cells("answer")) and "label" not in map(role_of, table.columns)
    known_layout = table.spellings("prediction") or table.spellings("image_source")
    return table.spellings("answer") if only_label and known_layout else []


def _has_sentences(table: Table) -> bool:
    texts = {cell for cell in table.cells("text") if isinstance(cell, str)}
    return len(texts) > 1 and not are_yes_or_no([*texts]) and not are_questions([*texts])


def check_replies(column: ReplyColumn, pairs: Sequence[tuple[PopeQuestion, Answer]]) -> None:
    """Raise if the questions show that another column holds the replies, or may."""
    for question, answer in pairs:
        if answer.label is not None and plain(answer.label) != question.label:
            raise DataError(
                f"{column.path}: 'answer' is not the label of question {question.question_id}, so 'answer' "
                f"and {column.keys[0]!r} could each hold the replies; name the right one with {OPTION}"
            )
    column.check_not_prompts([(answer.reply, [question.text]) for question, answer in pairs])
    if not column.named and all(plain(question.text) in plain(answer.reply) for question, answer in pairs):
        raise column.holding("a text with the question in it")
    if len({question.label for question, _ in pairs}) > 1:  # with one label, the gates fail anyway
        column.check_not_labels([(answer.reply, [question.label]) for question, answer in pairs], _LABEL)


def by_split(answers: dict[str, Answer]) -> dict[str | None, dict[str, Answer]]:
    """Take LLaVA's offsets off the ids. Without any offset the split is unknown, and the key is None."""
    if all((answer.question_id or 0) < _ID_OFFSET for answer in answers.values()):
        return {None: answers}
    splits: dict[str | None, dict[str, Answer]] = {}
    for place, answer in answers.items():
        offset, question_id = divmod(_id_of(answer, place), _ID_OFFSET)
        if not 0 <= offset < len(_SPLITS_BY_OFFSET):
            raise DataError(f"{place}: question_id {answer.question_id} belongs to no POPE split")
        renumbered = answer.model_copy(update={"question_id": question_id})
        splits.setdefault(_SPLITS_BY_OFFSET[offset], {})[place] = renumbered
    return splits


def join(
    answers: dict[str, Answer], questions: Sequence[PopeQuestion], source: Path, *, partial: bool
) -> list[tuple[PopeQuestion, Answer]]:
    """Pair answers with the questions from `source`. `partial` lets either side have rows to spare."""
    by_id = {question.question_id: question for question in questions}
    subjects = {_subject(question.text) for question in questions}
    paired: dict[int, Answer] = {}
    strays = []
    for (place, answer), question_id in zip(answers.items(), _ids(answers, questions, source), strict=True):
        if question_id in paired:
            raise DataError(f"{place}: question_id {question_id} is answered twice")
        if question_id not in by_id:
            strays.append(f"{place}: question_id {question_id} is not in {source}")
        elif difference := _difference(answer, by_id[question_id], subjects):
            raise DataError(f"{place} answers other questions than those in {source}: {difference}")
        else:
            paired[question_id] = answer

    if strays and not (partial and paired):
        raise DataError(f"{strays[0]}; --partial scores the ids that both files have")
    if (missing := by_id.keys() - paired.keys()) and not partial:
        raise DataError(
            f"{len(missing)} of the {len(by_id)} questions in {source} have no answer, such as question_id "
            f"{min(missing)}; --partial scores the rest"
        )
    return [(question, paired[key]) for key, question in by_id.items() if key in paired]


def _ids(answers: dict[str, Answer], questions: Sequence[PopeQuestion], source: Path) -> list[int]:
    """Rows without ids go by position, but only where every row's question can then be checked."""
    if not all(answer.question_id is None and answer.prompt for answer in answers.values()):
        return [_id_of(answer, place) for place, answer in answers.items()]
    if len(answers) != len(questions):
        raise DataError(
            f"{next(iter(answers))}: the {len(answers)} answers have no question_id, "
            f"and cannot be paired in order with the {len(questions)} questions in {source}"
        )
    return [question.question_id for question in questions]


def _id_of(answer: Answer, place: str) -> int:
    if answer.question_id is None:
        raise DataError(f"{place}: question_id is missing")
    return answer.question_id


def _difference(answer: Answer, question: PopeQuestion, subjects: Collection[str]) -> str | None:
    if answer.image is not None and _image_key(str(answer.image)) != _image_key(question.image):
        return (
            f"it is about {answer.image!r}, but question {question.question_id} is about {question.image!r}"
        )
    if answer.prompt is None or question.text in answer.prompt:
        return None
    sentences = _SENTENCE_END.split(answer.prompt)
    asked = max(
        sentences, key=lambda candidate: difflib.SequenceMatcher(None, candidate, question.text).ratio()
    )
    subject, expected = _subject(asked), _subject(question.text)
    # A misspelt object is still nearer to the right one than to any other.
    if difflib.get_close_matches(subject, subjects, n=1, cutoff=0.75) == [expected]:
        return None
    if not _SUBJECT.search(asked.lower()) and _named_in(subject, subjects) == expected:
        return None
    return f"it asks {asked.strip()!r}, but question {question.question_id} is {question.text!r}"


def _image_key(name: str) -> int | str:
    image_id = image_id_in(name)
    return Path(name).stem if image_id is None else image_id


def _subject(question: str) -> str:
    words = " ".join(re.findall(r"\w+", question.lower()))
    match = _SUBJECT.search(words)
    return match[1] if match else words


def _named_in(words: str, subjects: Collection[str]) -> str | None:
    """The longest subject in a reworded question, so that a hot dog is not taken for a dog."""
    return max(
        (candidate for candidate in sorted(subjects) if f" {candidate} " in f" {words} "),
        key=len,
        default=None,
    )
