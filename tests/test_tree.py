"""Flattening, rebuilding and mapping over trees."""

import collections
import dataclasses

import pytest

from wgarray import tree

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Box:
    content: object


def test_round_trip():
    original = {"b": [1, (2, None)], "a": Pair(Box(3), collections.OrderedDict(x="four"))}
    leaves, structure = tree.flatten(original)
    assert leaves == [1, 2, 3, "four"]
    rebuilt = tree.unflatten(structure, leaves)
    assert rebuilt == original and type(rebuilt["a"].right) is collections.OrderedDict
    with pytest.raises(ValueError, match="4 leaves"):
        tree.unflatten(structure, [1])


def test_map_matches_dicts_by_key():
    assert tree.map(lambda x, y: x - y, {"a": 5, "b": [7]}, {"b": [1], "a": 2}) == {
        "a": 3,
        "b": [6],
    }


@pytest.mark.parametrize("other", [{"a": [1]}, {"b": [1, 2]}, {"a": (1, 2)}, 3])
def test_map_refuses_another_structure(other):
    with pytest.raises(ValueError, match="trees differ"):
        tree.map(max, {"a": [1, 2]}, other)


def test_registered_type():
    class Named:
        def __init__(self, name, value):
            self.name, self.value = name, value

    tree.register(
        Named, lambda x: ([x.value], x.name), lambda name, children: Named(name, *children)
    )
    assert vars(tree.map(abs, Named("n", -1))) == {"name": "n", "value": 1}
