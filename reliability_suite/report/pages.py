"""Filling the Jinja templates."""

from functools import cache
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from reliability_suite import demo
from reliability_suite.report import charts, exhibits, wording


def render(template: str, **content: object) -> str:
    return _environment().get_template(template).render(content)


def _code(text: str) -> str:
    """A Markdown code span, inside which nothing is markup, a link or a mention."""
    return "`" + (wording.printable(text).replace("`", "'") or " ") + "`"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(wording=wording, exhibits=exhibits, charts=charts, demo_notice=demo.NOTICE)
    environment.filters.update(code=_code, file_name=lambda path: PurePath(path).name)
    return environment
