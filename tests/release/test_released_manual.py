"""A program that follows a released manual keeps working.

`RELEASE/manual/` holds the examples of each page of that release, as they were printed.
"""

from pathlib import Path

import pytest
from manual import examples, run_examples

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"


def is_still_in_the_manual(page):
    """Whether today's page has all its examples, so that tests/test_docs.py runs them."""
    today = DOCS / page.name
    current = list(examples(today)) if today.exists() else []
    return all(example in current for example in examples(page))


@pytest.mark.usefixtures("beside_the_demo", "no_network")
@pytest.mark.parametrize(
    "page", sorted(HERE.glob("*/manual/*.md")), ids=lambda page: f"{page.parts[-3]}-{page.stem}"
)
def test_released_examples_run(page, cli):
    assert any(examples(page))
    if not is_still_in_the_manual(page):
        run_examples(page, cli)
