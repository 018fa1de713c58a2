"""MkDocs' hook. It adds the pages kept outside docs/, and an API reference from the docstrings."""

import html
import pathlib
import re
import sys
from typing import Any

from mkdocs.structure.files import File

sys.path.append(str(pathlib.Path(__file__).parent))

import public_api

ROOT = pathlib.Path(__file__).parents[1]
OUTSIDE = {
    "index.md": "README.md",
    "changelog.md": "CHANGELOG.md",
    "conformance.md": "conformance/README.md",
}


def _relinked(text: str) -> str:
    text = re.sub(r"\]\((\.\./)?conformance/README\.md", "](conformance.md", text)
    text = text.replace("](CHANGELOG.md", "](changelog.md")
    return re.sub(r"\]\((\.\./)?docs/", "](", text).replace("[MIT](LICENSE)", "MIT")


def _entry(entry: public_api.Entry) -> str:
    """A docstring's prose is Markdown. Examples and sections such as `Args:` keep their layout."""
    prose, *sections = re.split(r"\n\n(?=\w+:\n|>>> )", entry.doc or "", maxsplit=1)
    signature = public_api.signature(entry.value).replace("(self, ", "(").replace("(self)", "()")
    parts = [f"{'###' if '.' in entry.name else '##'} `{entry.name}`"]
    parts += [f"`{entry.name}{signature}`"] * bool(signature)
    return "\n\n".join([*parts, prose, *(f"<pre>{html.escape(x)}</pre>" for x in sections)])


def _reference() -> dict[str, str]:
    found = {name: list(map(_entry, public_api.entries(name))) for name in public_api.modules()}
    return {name: "\n\n".join([f"# {name}", *parts]) for name, parts in found.items() if parts}


def on_files(files: Any, config: Any) -> None:
    pages = {name: (ROOT / path).read_text("utf-8") for name, path in OUTSIDE.items()}
    reference = {f"reference/{name}.md": text for name, text in _reference().items()}
    config.nav.append({"Reference": list(reference)})
    for name, text in (pages | reference).items():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, **_: Any) -> str:
    return _relinked(markdown)
