"""Filling the Jinja templates."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from reliability_suite.common import demo
from reliability_suite.report import against_baseline, charts, exhibits, markup, wording
from reliability_suite.report.pictures import Album


def render(template: str, **content: object) -> str:
    """With `replays=True`, a page gets the script that replays its examples."""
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
        exhibits=exhibits,
        charts=charts,
        Album=Album,
        demo_notice=demo.NOTICE,
        replays=False,
        replay_script=script,
        replay_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    environment.filters.update(
        code=markup.code, cell=markup.cell, prose=markup.prose, file_name=lambda path: PurePath(path).name
    )
    return environment
