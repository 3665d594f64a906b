import re

from tests.conftest import ROOT


def test_the_readmes_example_runs_and_wins(capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    exec(example, {})
    assert capsys.readouterr().out == "True\n"


def test_every_link_between_pages_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
