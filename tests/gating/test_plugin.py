"""The plugin as a guest in pytest: public API only, live output, and the user's fixtures."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from reliability_suite import plugin
from reliability_suite.common import demo
from tests.gating.test_verdicts import own_suite

GATE = "@pytest.mark.gates('chair.recall')\ndef test_it(gate): gate.check()\n"
MODEL_FIXTURE = "@pytest.fixture(scope='session')\ndef model"
NEGATING = f"{MODEL_FIXTURE}(model):\n    model.load().network.lm_head.weight.data.neg_()\n    return model\n"


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self")) | ast.Attribute(attr="__init__"):
                pass
            case ast.Attribute(attr=name) if name.startswith("_") or name in ("getplugin", "get_plugin"):
                yield name
            case ast.ImportFrom(module=name) | ast.alias(name=name) if name.startswith("_pytest"):
                yield name
            case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(value=name), *_]):
                yield from [name] if name.startswith("_") else []
            case ast.Constant(value="???"):
                yield "???"


def test_the_plugin_uses_no_private_part_of_pytest():
    planted = (
        "import _pytest.main\nfrom _pytest import a\nb._c\ngetattr(b, '_d')\nb.getplugin\n'???'\nself._e._f"
    )
    assert set(private_uses(planted)) == {"_pytest.main", "_pytest", "_c", "_d", "getplugin", "???", "_f"}
    folder = Path(plugin.__file__).parent
    for path in [*folder.rglob("*.py"), folder.parent / "cli/run.py"]:
        assert list(private_uses(path.read_text())) == [], path.name


@pytest.mark.slow
def test_the_preflight_and_progress_are_live_and_other_output_stays_captured(project):
    suite = own_suite(
        f"import os\n{MODEL_FIXTURE}(model):\n    os.write(2, b'from a library')\n    return model\n"
        f"{GATE}def test_own(metrics): print('captured'); os.write(2, b'captured')"
    )
    arguments = [sys.executable, "-m", "pytest", suite, f"--model={demo.CHECKPOINT}", "-pno:cacheprovider"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    for text in ("from a library", "First replies", "Decoding 100%"):
        assert text in done.stderr
    assert "captured" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "text",
    [
        GATE,
        f"{MODEL_FIXTURE}(model): return model\n{GATE}",
        "class TestAll:\n    @pytest.mark.gates('chair.recall')\n    def test_it(self, gate): gate.check()",
    ],
    ids=["plain", "wrapped", "class"],
)
def test_a_missing_model_is_one_early_error(project, run_suites, text):
    run_suites(suites=own_suite(text), model=None).assert_error("no model is named", code=4)


@pytest.mark.slow
def test_xdist_workers_gate_the_model_that_a_fixture_changed(project, run_suites):
    outcome = run_suites("-n2", suites=own_suite(NEGATING + GATE))
    assert (outcome.code, outcome.gates("fail")) == (1, {"chair.recall"}), outcome.output
    assert outcome.results["model"]["checkpoint_hash"] is None


@pytest.mark.slow
@pytest.mark.parametrize(("skipped", "code"), [(True, 2), (False, 0)])
def test_xdist_workers_decode_unless_the_gates_are_skipped(project, run_suites, skipped, code):
    outcome = run_suites("-n1", suites=own_suite(f"@pytest.mark.skipif({skipped}, reason='x')\n{GATE}"))
    assert (outcome.code, outcome.results["counts"]["generated"]) == (code, 0 if skipped else 16)
