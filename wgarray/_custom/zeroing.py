"""Makes a user's shader zero its workgroup memory, which WGSL promises and wgpu-native skips.

The entry point starts by calling a function that is added at the end, so no line of the user's
moves. Its invocations share each array, since FXC would unroll an assignment of the whole.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wgarray._custom import syntax
from wgarray._custom.syntax import Declaration

_LANE = "local_invocation_index"
_USED_NAME = re.compile(rf"(\.\s*)?({syntax.NAME})")

Module = dict[str, Declaration]


class _ZeroedPart(NamedTuple):
    """What one store zeroes in a variable, such as a vector, at each index of the arrays round it.

    Attributes:
        path: What follows the variable's name to reach it, with `{}` for each index.
        lengths: The expression for the length of each array, from the outermost.
    """

    path: str
    lengths: tuple[str, ...]
    type: str
    is_atomic: bool


def has_workgroup_memory(text: str) -> bool:
    """Return whether WGSL declares a variable in workgroup memory."""
    return re.search(r"<\s*workgroup\b", syntax.without_comments(text)) is not None


def _resolved(module: Module, kind: str) -> str:
    """Return the type that an alias stands for, or else `kind`."""
    while kind in module and module[kind].keyword == "alias":
        kind = module[kind].rest.partition("=")[2].strip()
    return kind


def _members(module: Module, kind: str) -> list[syntax.Field]:
    """Return the members of a struct. Any other type has none."""
    struct = module.get(_resolved(module, kind))
    return list(syntax.fields(struct.rest.strip()[1:-1])) if struct else []


def _parts(module: Module, kind: str, path: str, lengths: tuple[str, ...]) -> Iterator[_ZeroedPart]:
    """Yield the parts of what a path reaches in a variable, which has the type `kind`."""
    kind = _resolved(module, kind)
    name, _, arguments = map(str.strip, kind.partition("<"))
    if members := _members(module, kind):
        parts = [x for m in members for x in _parts(module, m.type, f"{path}.{m.name}", lengths)]
        # On DX12, wgpu loses a store to a member that is a matrix of two rows.
        has_matrix = any(re.match(r"mat\dx2", _resolved(module, m.type)) for m in members)
        is_whole = has_matrix and not any(part.is_atomic for part in parts)
        yield from [_ZeroedPart(path, lengths, kind, False)] if is_whole else parts
    elif name == "array":
        element, length = syntax.items(arguments[:-1])
        yield from _parts(module, element, path + "[{}]", (*lengths, f"u32({length})"))
    elif name == "atomic":
        yield _ZeroedPart(path, lengths, syntax.items(arguments[:-1])[0], True)
    else:
        yield _ZeroedPart(path, lengths, kind, False)


def _used_variables(module: Module, entry: Declaration) -> list[Declaration]:
    """Return the workgroup variables that an entry point names, or a function that it calls.

    The others take no memory, and might not fit if they were zeroed.
    """
    reached, seen = [entry], {entry.name}
    for declaration in reached:
        for dot, name in _USED_NAME.findall(
            declaration.rest if declaration.keyword == "fn" else ""
        ):
            if not dot and name in module and name not in seen:
                seen.add(name)
                reached.append(module[name])
    return [x for x in reached if syntax.items(x.template) == ["workgroup"]]


def _loop(part: _ZeroedPart, lane: str, lanes: str) -> str:
    """Return a loop in which the invocations zero a part, with its arrays taken as one."""
    at = f"{lane}_at"
    indices = [
        " / ".join([at, *part.lengths[axis + 1 :]]) + f" % {length}"
        for axis, length in enumerate(part.lengths)
    ]
    place, zero = part.path.format(*indices), f"{part.type}()"
    store = f"atomicStore(&{place}, {zero});" if part.is_atomic else f"{place} = {zero};"
    if not part.lengths:
        return f"if ({lane} == 0u) {{ {store} }}"
    count = " * ".join(part.lengths)
    return f"for (var {at} = {lane}; {at} < {count}; {at} += {lanes}) {{ {store} }}"


def _given_lane(module: Module, parameters: str) -> str | None:
    """Return the expression for the invocation's index, if an entry point's parameters have it."""
    for parameter in syntax.fields(parameters):
        for field in parameter, *_members(module, parameter.type):
            if syntax.items(field.attributes.get("builtin", "")) == [_LANE]:
                return parameter.name if field is parameter else f"{parameter.name}.{field.name}"
    return None


def with_zeroing(text: str) -> str:
    """Return a valid shader with statements added that zero its workgroup memory."""
    module = {x.name: x for x in syntax.declarations(syntax.without_comments(text))}
    entries = [x for x in module.values() if "compute" in x.attributes]
    if len(entries) != 1:  # wgpu will refuse it
        return text
    (entry,), function = entries, "wgarray_zero"
    while function in text:
        function += "0"
    lane = f"{function}_lane"
    lanes = " * ".join(f"u32({n})" for n in syntax.items(entry.attributes["workgroup_size"]))
    loops = [
        f"    {_loop(part, lane, lanes)}\n"
        for x in _used_variables(module, entry)
        for part in _parts(module, x.rest.partition(":")[2].strip(), x.name, ())
    ]
    if not loops:
        return text
    opening = entry.rest.index("(")
    given = _given_lane(module, entry.rest[opening + 1 : syntax.closing(entry.rest, opening)])
    parameters, body = entry.start + opening + 1, entry.start + entry.rest.index("{") + 1
    return (
        text[:parameters]
        + ("" if given else f"@builtin({_LANE}) {lane}: u32, ")
        + f"{text[parameters:body]} {function}({given or lane});{text[body:]}"
        + f"\nfn {function}({lane}: u32) {{\n{''.join(loops)}    workgroupBarrier();\n}}\n"
    )
