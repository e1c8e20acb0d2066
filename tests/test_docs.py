"""The docs' examples. Python and sh blocks run, in order; commands in text blocks must parse."""

import re
import shlex

import pytest
from support import ROOT

from calibrant.cli import app
from calibrant.conf.loader import load

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED = sorted(ROOT.glob("tests/stored/*/docs/*.md"))
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES + RELEASED, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples(page, cli, tmp_path, prefect):
    names = {}
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, names)
        elif language == "yaml":
            (tmp_path / "example.yaml").write_text(block)
            assert load(["example.yaml"]).name == "example"
        for line in re.findall(
            r"^\S*calibrant (.*)", block * (language in ("sh", "text")), re.MULTILINE
        ):
            arguments = shlex.split(line, comments=True)
            if language == "sh":
                ran = cli(*arguments)
                assert ran.code == 0, ran
            else:
                assert app.parse_args(arguments, exit_on_error=False)[0].__name__ == arguments[0]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / (path or page.name)).exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ], anchor
