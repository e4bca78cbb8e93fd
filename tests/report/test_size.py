from pathlib import Path

import numpy as np
from PIL import Image

from reliability_suite.report.examples import EXAMPLES_PER_SECTION
from reliability_suite.report.layout import report_page
from tests.report.release_size import enlarge
from tests.report.runs import concluded


def test_the_page_stays_under_ten_megabytes_and_keeps_every_picture(evidence):
    """Its size does not depend on the number of items. Noise compresses worse than any photograph."""
    Image.fromarray(np.random.default_rng(0).integers(256, size=(400, 400, 3), dtype="uint8")).save(
        "noise.png"
    )
    results = concluded(evidence)
    enlarge(results, [Path("noise.png")], share=0.02)
    results.sections["pope.random"].items[0].reply = "on and " * 2_000_000
    page = report_page(results)
    assert len(page.encode()) < 10_000_000
    assert page.count("<img") == EXAMPLES_PER_SECTION * sum(
        bool(section.items) for section in results.sections.values()
    )
