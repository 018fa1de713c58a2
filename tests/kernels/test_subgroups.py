"""Kernels are right for larger subgroups than a software driver has, which are imitated here."""

import math
import re

import numpy
import pytest
from support import assert_same, sample, use_own_plans

import wgarray as wg
from wgarray._array.core import wrap
from wgarray._engine import probe_cases, probes
from wgarray._kernels.sorting import merge
from wgarray._lru import LruCache
from wgarray._primitives import select

pytestmark = [pytest.mark.native_only, pytest.mark.slow]

# Every subgroup operation is made from this one, which goes through workgroup memory.
IMITATION = """
var<private> me: u32;
var<workgroup> posted: array<u32, 256>;
struct Seen { votes: vec4<u32>, sum: u32, running: u32, least: u32, greatest: u32, chosen: u32 }
fn look(x: u32, rank: u32) -> Seen {
    var seen = Seen(vec4(0u), 0u, 0u, 0xffffffffu, 0u, 0u);
    let first = me / SIZE * SIZE;
    posted[me] = x;
    workgroupBarrier();
    for (var other = 0u; other < SIZE + params.zero; other++) {
        let y = posted[first + other];
        let is_its_word = vec4(0u, 1, 2, 3) == vec4(other / 32u);
        seen.votes |= select(vec4(0u), vec4(y << (other % 32u)), is_its_word);
        seen.sum += y;
        seen.running += select(0u, y, first + other <= me);
        seen.least = min(seen.least, y);
        seen.greatest = max(seen.greatest, y);
    }
    seen.chosen = posted[first + rank];
    workgroupBarrier();
    return seen;
}
"""
CALLS = {
    r"subgroupBallot\((\w+)\)": r"look(u32(\1), 0u).votes",
    r"subgroupShuffle\((.*)\)": r"look(\1).chosen",
    r"subgroupAdd\((.*)\)": r"look(\1, 0u).sum",
    r"subgroupInclusiveAdd\((.*)\)": r"look(\1, 0u).running",
    r"subgroupMin\((.*)\)": r"look(\1, 0u).least",
    r"subgroupMax\((.*)\)": r"look(\1, 0u).greatest",
    r" *@builtin\(subgroup.*\n": "",
    r"\bsubgroup_size\b": "SIZE",
    r"\bsubgroup_id\b": "(me / SIZE)",
    r"\bsubgroup_invocation_id\b": "(me % SIZE)",
    r"\n\) \{\n": "\n) {\n    me = (lane * 77u + 5u) % 256u;\n",
}


def imitated(text, size):
    if "subgroup" not in text:
        return text
    for pattern, replacement in CALLS.items():
        text = re.sub(pattern, replacement, text)
    return f"const SIZE = {size}u;\n{text}{IMITATION}"


def test_subgroups_of_two_ballot_words_in_a_shuffled_order(stream, monkeypatch):
    driver = stream.runtime.queue.driver
    compile_module = driver.shader_module
    monkeypatch.setattr(driver, "shader_module", lambda x, y: compile_module(imitated(x, 64), y))
    monkeypatch.setattr(stream.runtime, "_pipelines", LruCache(100))
    monkeypatch.setattr(stream, "target", stream.target._replace(subgroups=True))
    use_own_plans(stream, monkeypatch)
    assert probes._faults(stream.runtime, stream.target, [probe_cases._SUBGROUPS]) == [""]

    monkeypatch.setattr(merge, "RADIX_PASS_COST", -math.inf)
    host = sample((5000,), "uint8")
    x, order = wg.array(host), numpy.argsort(host, stable=True)
    assert_same(wg.argsort(x), order)
    assert_same(wg.flatnonzero(x % 3), numpy.flatnonzero(host % 3))
    found = select.ranked_positions(x, wg.array([9, 4000], "uint32"))
    assert_same(wrap(found), order[[9, 4000]].astype("u4"))
