"""The manual's links lead somewhere, its commands parse, and it names every flag and route."""

import argparse
import re
import shlex
from pathlib import Path

import pytest
import yaml

from mote_edge.cli import _parser

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)

each_page = pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def links(page):
    """Give the file and the anchor of each link that stays in the repository."""
    targets = (each.partition("#") for each in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in each)
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in targets]


def anchors(page):
    """Give the headings' anchors, as GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """Give the arguments of each `mote-edge` command in a page's shell examples."""
    for language, text in CODE_BLOCK.findall(page.read_text()):
        if language in ("sh", "console"):
            for line in re.findall(r"(?:^|^\$ |&& |/bin/)mote-edge (.+)", text.replace("\\\n", ""), re.M):
                yield shlex.split(line.partition("&&")[0], comments=True)


def names(parser, command=""):
    """List a parser's commands and flags, with those of its subcommands."""
    for action in parser._actions:
        yield from (flag for flag in action.option_strings if not flag.startswith("--no-"))
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield command + name
                yield from names(subparser, f"{name} ")


def not_in_manual(wanted):
    text = "\n".join(page.read_text() for page in MANUAL)
    return sorted(each for each in wanted if not re.search(rf"[` ]{re.escape(each)}(?![\w/-])", text))


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_every_page_and_every_picture_is_used():
    assert set(MANUAL[1:]) <= {file for file, _ in links(MANUAL[0])}
    assert set((ROOT / "docs").iterdir()) <= {file for page in MANUAL for file, _ in links(page)}


def test_the_examples_parse():
    examples = [words for page in MANUAL for words in commands(page) if words != ["--version"]]
    parser = _parser()
    assert len(examples) > 50
    for words in examples:
        parser.parse_args(words)


def test_every_command_and_flag_is_named():
    assert not_in_manual(set(names(_parser())) - {"-h"}) == []


def test_every_route_is_named():
    paths = yaml.safe_load((ROOT / "runtime/web/openapi.yaml").read_text())["paths"]
    assert not_in_manual(path.replace("{id}", "ID") for path in paths if not path.startswith("/page/")) == []


def test_the_files_that_contributors_are_sent_to_exist():
    paths = re.findall(
        r"`((?:runtime|src|models|train|export|tests)/\S*)`", prose(ROOT / "docs/development.md")
    )
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_messages_name_exist():
    sources = (file for kind in ("py", "yaml") for file in (ROOT / "runtime").rglob(f"*.{kind}"))
    named = {page for file in sources for page in re.findall(r"docs/[\w-]+\.md", file.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
