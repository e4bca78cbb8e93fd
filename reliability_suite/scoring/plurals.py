"""English plurals, by rule. A form that is no real word does no harm: it never occurs."""

_IRREGULAR_ENDINGS = {
    "man": "men",
    "person": "people",
    "child": "children",
    "mouse": "mice",
    "goose": "geese",
    "foot": "feet",
    "tooth": "teeth",
    "fe": "ves",
    "f": "ves",
    "us": "i",
    "bus": "busses",
    "o": "oes",
}


def plurals(noun: str) -> set[str]:
    if noun.endswith(("s", "x", "z", "ch", "sh")):
        forms = {noun + "es"}
    elif noun.endswith("y") and noun[-2:-1] not in "aeiou":
        forms = {noun[:-1] + "ies", noun + "s"}
    else:
        forms = {noun + "s"}
    for ending, plural in _IRREGULAR_ENDINGS.items():
        if noun.endswith(ending):
            forms.add(noun.removesuffix(ending) + plural)
    return forms | {"oxen"} if noun == "ox" else forms
