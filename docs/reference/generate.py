"""Write the reference pages from the code: python -m docs.reference.generate"""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from reliability_suite.cli import COMMANDS, application
from reliability_suite.common.options import OPTIONS, flag
from reliability_suite.config.settings import settings_schema
from reliability_suite.gates.limits import Entry
from reliability_suite.sampling import Decoding

_HEAD = "# {}\n\n<!-- Generated from the code by `make docs`. Edit the code, not this page. -->\n\n"
_ALIASES = {"ConfigPath": "The type of a setting that is a path, relative to the file that names it.\n"}
_PYTHON = {
    "reliability_suite": ("evaluate", "Evaluator", "load_model", "Model", "Decoding", "Trace"),
    "reliability_suite.adapters": ("Adapter", "MaskedAdapter", "LoopAdapter"),
    "reliability_suite.checks": ("check_adapter",),
    "reliability_suite.scoring": resolve_name("reliability_suite.scoring:__all__"),
    "reliability_suite.probes": resolve_name("reliability_suite.probes:__all__"),
    "reliability_suite.stats": ("ratio", "mean", "paired_rate_diff", "auc"),
}
# Members that only the package's own modules call.
_INTERNAL = {
    "Evaluator": ("select", "gates", "needed", "samples", "cases"),
    "Model": ("untrusted", "check_unchanged"),
    "Probe": ("requests", "answered"),
    "Scorer": ("section",),
}


def options_page() -> Iterator[str]:
    yield _HEAD.format("Options and commands")
    yield "## pytest\n\n`pytest suites/` takes these beside its own. Write each with an equals sign.\n\n"
    yield _table(
        ("Option", "Meaning", "Setting"),
        [
            (
                _usage(flag(name), about["metavar"]),
                about["help"],
                about["setting"] and f"`{about['setting']}`",
            )
            for name, about in ((name, option.metadata) for name, option in OPTIONS.items())
        ],
    )
    for name in (name for section in COMMANDS.values() for name in section):
        command = typer.main.get_command(application(name)).commands[name]  # type: ignore[attr-defined]
        for part, inner in getattr(command, "commands", {"": command}).items():
            yield from _command(f"{name} {part}".strip(), inner)


def _command(name: str, command: Any) -> Iterator[str]:
    yield f"\n## reliability-suite {name}\n\n{command.help}\n"
    shared, own = [], []
    for option in command.params:
        if option.name in OPTIONS and option.help == OPTIONS[option.name].metadata["help"]:
            shared.append(f"`{option.opts[0]}`")
        elif option.param_type_name == "argument":
            own.append((f"`{option.name.upper()}`", option.help))
        else:
            value = None if option.is_flag else option.metavar or "VALUE"
            default = f" The default is `{option.default}`." if option.default and not option.is_flag else ""
            own.append(
                (_usage(" / ".join(option.opts + option.secondary_opts), value), option.help + default)
            )
    if own:
        yield "\n" + _table(("Argument", "Meaning"), own)
    if shared:
        yield f"\nOf [pytest's options](#pytest), it takes {', '.join(shared)}.\n"


def settings_page() -> Iterator[str]:
    yield _HEAD.format("Settings")
    yield (
        "Write these in `reliability.toml`, or pass one with `--set KEY=VALUE`. "
        "`NAME` is a name that you choose. "
        "[Gating](../gating.md#settings) explains how they are found and merged.\n"
    )
    tables: dict[str, list[tuple[str, ...]]] = {"General": []}
    for row in setting_rows():
        table, dot, _ = row[0].partition(".")
        tables.setdefault(f"[{table}]" if dot else "General", []).append((f"`{row[0]}`", *row[1:]))
    for title, rows in tables.items():
        yield f"\n## {title}\n\n" + _table(("Key", "Default", "Meaning"), rows)


def setting_rows(shape: type[BaseModel] | None = None, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    """Each setting's dotted key, default and description."""
    shape = shape or settings_schema()
    described = _attribute_docstrings(shape)
    if prefix == "data.":
        yield (
            "data.root",
            "",
            "A folder with a sub-folder for each dataset. A dataset's own key overrides it.",
        )
    for name, field in shape.model_fields.items():
        key, inner = prefix + name, Entry if name == "gates" else _model_in(field.annotation)
        if inner is Decoding and prefix:
            yield key, "", "Any of the fields of `[decoding]`, for this table's questions alone."
        elif inner:
            yield from setting_rows(
                inner, f"{key}.NAME." if get_origin(field.annotation) is dict else f"{key}."
            )
        else:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            shown = "" if default is None else json.dumps(to_jsonable_python(default))
            shown = "required" if field.is_required() else shown and f"`{shown}`".replace("|", "\\|")
            yield key, shown, field.description or described.get(name, "")


def _model_in(annotation: Any) -> type[BaseModel] | None:
    parts = (annotation, *get_args(annotation))
    return next((part for part in parts if inspect.isclass(part) and issubclass(part, BaseModel)), None)


def _attribute_docstrings(shape: type) -> dict[str, str]:
    """Read here, since having pydantic do it would slow every start."""
    return {
        ast.unparse(field.target): " ".join(text.value.value.split())
        for body in map(_body, _our_classes(shape))
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(text, ast.Expr)
        and isinstance(text.value, ast.Constant)
    }


def _our_classes(shape: type) -> list[type]:
    """Those written in the package, the most basic first."""
    written = (base for base in reversed(shape.__mro__) if base.__module__.startswith("reliability_suite."))
    return [base for base in written if getattr(inspect.getmodule(base), base.__name__, None) is base]


def _body(shape: type) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(shape)).body[0].body  # type: ignore[attr-defined]


def python_page() -> Iterator[str]:
    yield _HEAD.format("Python")
    yield "Every error that you can act on is a `reliability_suite.errors.ReliabilityError`.\n"
    for module, names in _PYTHON.items():
        yield f"\n## {module}\n"
        for name in names:
            found = resolve_name(f"{module}:{name}")
            yield f"\n### {name}\n\n" + (_ALIASES.get(name) or f"```text\n{_outline(found)}\n```\n")


def _outline(found: Any) -> str:
    """Its source, without private members and the bodies of functions."""
    source = textwrap.dedent(inspect.getsource(inspect.unwrap(found)))
    lines, node = source.splitlines(), ast.parse(source).body[0]
    dropped: set[int] = set()
    for part in [node, *(node.body if isinstance(node, ast.ClassDef) else ())]:  # type: ignore[attr-defined]
        if not isinstance(part, ast.FunctionDef):
            continue
        start = min(line.lineno for line in (part, *part.decorator_list))
        private = part.name.startswith("_") and part.name != "__init__"
        if not (private or part.name in _INTERNAL.get(found.__name__, ())):
            start = part.body[0].end_lineno + 1 if ast.get_docstring(part) else part.body[0].lineno
            if ast.unparse(part.body[0]) == "...":
                continue
        dropped.update(range(start, part.end_lineno + 1))
    kept = "\n".join(line for number, line in enumerate(lines, start=1) if number not in dropped)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"  # noqa.*", "", kept)).strip()


def _usage(option: str, value: str | None) -> str:
    return f"`{option}={value}`" if value else f"`{option}`"


def _table(columns: tuple[str, ...], rows: list[Any]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "".join(f"| {' | '.join(cell or '' for cell in line)} |\n" for line in lines)


PAGES = {"options.md": options_page, "settings.md": settings_page, "python.md": python_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text("".join(page()), encoding="utf-8")
