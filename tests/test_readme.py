import re

from policies.rocket2.training.start import MASK_BACKBONE
from tests import hub
from tests.conftest import ROOT

_CODE = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """Return the names that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", _CODE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readmes_example_plays_to_a_verdict(capsys):
    hub.require(MASK_BACKBONE)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    exec(example, {})
    assert capsys.readouterr().out in ("True\n", "False\n")


def test_every_link_between_pages_leads_to_a_file_and_a_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            assert not anchor or anchor in anchors_of(target), (page, file, anchor)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert all(f"(docs/{page.name})" in readme for page in ROOT.glob("docs/*.md"))
