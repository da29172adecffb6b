"""Reads the manual's pages into blocks of commands and code."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r'(?:^<!-- not run(?: "(?P<only>[^"]+)")?: (?P<reason>.+) -->\n+)?'
    r"(?:^```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?)```$|(?<=\n\n)(?P<indented>(?: {4}.*\n)+))",
    re.MULTILINE,
)
# An indented block may also hold output or a path. Those never name one of these.
COMMAND_WORD = re.compile(r"(^|[ /])(anekit|make) |scripts/", re.MULTILINE)


@dataclass
class Example:
    """One shell command, or one block of C or Python."""

    language: str
    text: str
    place: str
    why_not_run: str | None = None
    output: list[str] = field(default_factory=list)

    @property
    def words(self):
        return shlex.split(self.text, comments=True)

    @property
    def exit_code(self):
        stated = re.search(r"# exits with (\d+)", self.text)
        return int(stated[1]) if stated else 0


def commands_of(body, is_console, place):
    commands = []
    for line in body.replace("\\\n", "").splitlines():
        if is_console and not line.startswith("$ "):
            commands[-1].output.append(line)
        elif line.strip():
            commands.append(Example("sh", line.removeprefix("$ ").strip(), place))
    return commands


def examples_of(page):
    text, examples = page.read_text(), []
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        place = f"{page.relative_to(ROOT)}:{line}"
        language, body = block["language"], block["fenced"] or block["indented"]
        if language in ("c", "python"):
            found = [Example(language, body, place)]
        elif language in ("sh", "console") or (not language and COMMAND_WORD.search(body)):
            found = commands_of(body, language == "console", place)
        else:
            continue
        for example in found:
            if (block["only"] or "") in example.text:
                example.why_not_run = block["reason"]
        examples += found
    return examples


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def code_spans_of(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def links_of(page):
    """The relative ones, as (path, anchor)."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose_of(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
