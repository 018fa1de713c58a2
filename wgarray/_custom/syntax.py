"""Reads just enough of a user's WGSL to find its declarations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

NAME = r"[\w\x80-\U0010ffff]+"  # Python's \w lacks the combining marks that a name may have
_COMMENT_OR_BLANK = re.compile(r"//[^\n-\r\x85\u2028\u2029]*|/\*|[\x85\u200e\u200f\u2028\u2029]")
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ATTRIBUTE = re.compile(rf"\s*@\s*({NAME})\s*")
_HEAD = re.compile(rf"\s*({NAME})\s*(?:<([^>]*)>)?\s*({NAME})")


class Declaration(NamedTuple):
    """A declaration at module scope, such as `var<private> seed: u32;`.

    Attributes:
        attributes: The arguments of each attribute, by its name.
        keyword: "var", "fn", "struct" or "alias".
        template: What stands in angle brackets after the keyword.
        rest: What follows the name, with no final semicolon.
        start: The position of `rest` in the module.
    """

    attributes: dict[str, str]
    keyword: str
    template: str
    name: str
    rest: str
    start: int


class Field(NamedTuple):
    """A member of a struct, or a parameter of a function."""

    attributes: dict[str, str]
    name: str
    type: str


def without_comments(text: str) -> str:
    """Replace each comment and each unusual blank with spaces, so that nothing moves."""
    parts: list[str] = []
    position = 0
    while found := _COMMENT_OR_BLANK.search(text, position):
        end, depth = found.end(), int(found[0] == "/*")
        while depth and (edge := _COMMENT_EDGE.search(text, end)):  # block comments nest
            end, depth = edge.end(), depth + (1 if edge[0] == "/*" else -1)
        parts += text[position : found.start()], " " * (end - found.start())
        position = end
    return "".join(parts) + text[position:]


def closing(text: str, start: int) -> int:
    """Return the position of the parenthesis that closes the one at `start`."""
    depth = 0
    for position in range(start, len(text)):
        depth += (text[position] == "(") - (text[position] == ")")
        if not depth:
            break
    return position


def items(text: str) -> list[str]:
    """Split a list at the commas that are in no brackets."""
    found, start, depth, angles = [], 0, 0, 0
    for mark in re.finditer(r"<<|[][(),<>]", text):
        sign = mark[0]
        depth += (sign in "([") - (sign in ")]")
        if not depth:  # within other brackets, an angle bracket may be an operator
            angles = max(0, angles + (sign == "<") - (sign == ">"))  # `>>` may be a shift
        if sign == "," and not depth and not angles:
            found.append(text[start : mark.start()])
            start = mark.end()
    return [item.strip() for item in (*found, text[start:]) if item.strip()]


def _attributes(text: str) -> tuple[dict[str, str], int]:
    """Return the attributes with which some text starts, and the position after them."""
    found, position = {}, 0
    while attribute := _ATTRIBUTE.match(text, position):
        start = position = attribute.end()
        if text.startswith("(", start):
            position = closing(text, start) + 1
        found[attribute[1]] = text[start:position][1:-1]
    return found, position


def fields(text: str) -> Iterator[Field]:
    """Yield the members or parameters in a list of them."""
    for item in items(text):
        attributes, start = _attributes(item)
        name, _, kind = item[start:].partition(":")
        yield Field(attributes, name.strip(), kind.strip())


def declarations(code: str) -> Iterator[Declaration]:
    """Yield the variables, functions, structs and aliases of valid WGSL that has no comments."""
    start = depth = 0
    for mark in re.finditer("[{};]", code):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if depth:
            continue
        text = code[start : mark.end()].removesuffix(";")
        attributes, position = _attributes(text)
        head = _HEAD.match(text, position)
        if head and head[1] in ("var", "fn", "struct", "alias"):
            rest = text[head.end() :]
            yield Declaration(attributes, head[1], head[2] or "", head[3], rest, start + head.end())
        start = mark.end()
