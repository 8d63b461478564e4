"""The manual is loaded, played and cross-checked, so that it cannot drift from the product."""

import re
import tomllib
from pathlib import Path

import pytest

from reberth.events.alerts import Alert
from reberth.services.cli import parsing
from reberth.services.cli.main import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(block, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S), 1)
]


@pytest.mark.parametrize("block", EXAMPLES)
def test_every_pool_file_loads_and_every_scenario_plays(block, tmp_path):
    for path in re.findall(r'xml = "([^<"]+)"', block):
        domain = tmp_path / path
        domain.parent.mkdir(parents=True, exist_ok=True)
        domain.write_text(f"<domain><name>{domain.stem}</name><memory>1024</memory></domain>")
    file = tmp_path / "pool.toml"
    file.write_text(block)
    assert run(["simulate" if "steps" in tomllib.loads(block) else "check", str(file)]) == 0


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text()
    assert [name for name in parsing.COMMAND_NAMES if not re.search(rf"\b{name}\b", manual)] == []


def test_every_alert_has_a_remedy():
    manual = (ROOT / "docs/operations.md").read_text()
    assert [code for code in Alert if f"| `{code}` |" not in manual] == []
