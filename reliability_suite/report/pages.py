"""Rendering the Jinja templates."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from reliability_suite.common import demo
from reliability_suite.report import against_baseline, charts, examples, markup, wording
from reliability_suite.results import Results

COMMENT_SIZE = 65_536  # bytes that a pull-request comment can hold


def render(template: str, **content: object) -> str:
    """Fill a template. With `replays=True`, a page gets the script that replays its examples."""
    return _environment().get_template(template).render(content)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        finalize=markup.visible,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    script = files(__package__).joinpath("templates", "replay.js").read_text(encoding="utf-8")
    environment.globals.update(
        wording=wording,
        against_baseline=against_baseline,
        examples=examples,
        charts=charts,
        demo_notice=demo.NOTICE,
        replays=False,
        replay_script=script,
        replay_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    environment.filters.update(
        code=markup.code, cell=markup.cell, prose=markup.prose, file_name=lambda path: PurePath(path).name
    )
    return environment


def summary(results: Results) -> str:
    """summary.md, cut to fit a comment. All lists are cut alike, so a long one cannot push out the rest."""
    most = 512
    while len((text := render("summary.md", results=results, most=most)).encode()) > COMMENT_SIZE and most:
        most //= 2
    return text
