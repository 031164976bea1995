"""The docs' links and examples."""

import doctest
import re

import pytest
from paths import ROOT

from conformance.workflows.support_page import collect_handshakes, render_support_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/ops*.md")), ids=lambda page: page.name)
def test_the_examples_of_the_ops_pages_hold(page):
    outcome = doctest.testfile(str(page), module_relative=False)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.registry
@pytest.mark.needs_tool("npm")
def test_the_support_page_is_current():
    command = "python -m conformance.workflows.support_page > docs/support.md"
    page = (ROOT / "docs" / "support.md").read_text("utf-8")
    assert page == render_support_page(collect_handshakes()), command
