import re

import pytest

from tests.support.docs import ROOT, blocks, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "page").mkdir()
    run_page(page, tmp_path / "page")


def test_a_failing_example_fails_its_page(tmp_path):
    (tmp_path / "page.md").write_text("```sh\ntlog get nothing --log nowhere\n```\n")
    with pytest.raises(AssertionError, match="there is no log"):
        run_page(tmp_path / "page.md", tmp_path)


@pytest.mark.parametrize("page", [*PAGES, *sorted((ROOT / "spec").glob("*.md"))], ids=name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
