"""The docs say what the code does."""

import re
import textwrap

import pytest

from hil.config.profile import load_profile
from hil.data import ROOT
from hil.plugin.options import EMBEDDED_FLAGS, OPTIONS
from tests.support import requirements_page
from tests.support.runs import run_pytest

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    return [textwrap.dedent(block) for block in found]


def test_the_requirements_page_is_current():
    current = requirements_page.PAGE.read_text("utf-8") == requirements_page.render()
    assert current, "Run: python -m tests.support.requirements_page"


def test_every_option_is_documented():
    page = (ROOT / "docs/options.md").read_text("utf-8")
    flags = {*EMBEDDED_FLAGS, *(option.flag for option in OPTIONS)} - {"--flash-port"}
    assert [flag for flag in flags if f"`{flag}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_ci_runs_the_readme_test_command():
    [command] = [
        line for block in blocks("README.md", "sh") for line in block.splitlines() if "pytest tests" in line
    ]
    assert command in (ROOT / ".ci/run").read_text().splitlines()


def test_the_profile_examples_load(tmp_path):
    (tmp_path / "device.toml").write_text("\n".join(blocks("docs/profiles.md", "toml")))
    assert load_profile(str(tmp_path / "device.toml")).known_failures


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/own-tests.md", "docs/architecture.md"])
def test_the_example_test_passes(tmp_path, page):
    (tmp_path / "test_example.py").write_text("\n".join(blocks(page, "python")))
    run = run_pytest(tmp_path, cwd=tmp_path)
    assert (run.code, run.results.outcomes[0].status) == (0, "passed"), run.output
