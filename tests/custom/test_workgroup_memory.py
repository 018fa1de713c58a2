"""A user's kernel finds its workgroup memory zeroed, however the shader is written."""

import re

import pytest

import wgarray as wg
from wgarray._custom import syntax, zeroing

GROUPS = 40  # each workgroup leaves its memory dirty for those that follow it
OUT = "@group(0) @binding(0) var<storage, read_write> out: array<atomic<u32>>;\n"


def run(source, **template):
    (out,) = wg.kernel(OUT + source)(outputs=[(2, "u4")], workgroups=GROUPS, **template)
    return out.tolist()


def checking(declarations, places, size="8", **template):
    """Assert that some places start as zeros in each workgroup.

    Each is an expression in `i`, a value for it that is not zero, and how many `i` it has.
    """
    steps = []
    for place, dirt, count in places:
        if "atomic" in place:
            place = place.removeprefix("atomic ")
            step = f"found += u32(atomicExchange(&{place}, {dirt}) != 0);"
        else:
            zero = "false" if dirt == "true" else f"{dirt} * 0"
            step = f"found += u32(any({place} != {zero})); {place} = {dirt};"
        steps.append(f"for (var i = 0u; i < {count}; i++) {{ {step} }}")
    source = f"""{declarations}
        @compute @workgroup_size({size})
        fn main(@builtin(local_invocation_id) id: vec3u) {{
            if (any(id != vec3u())) {{ return; }}
            var found = 0u;
            {" ".join(steps)}
            atomicAdd(&out[0], found);
            atomicAdd(&out[1], 1u);
        }}"""
    assert run(source, **template) == [0, GROUPS]


EVERY_TYPE = """
    var<workgroup> whole: Whole;
    alias Counter = atomic<Signed>;
    alias Signed = i32;
    alias Grid = array<array<Cell, 5>, 3,>;
    struct Cell { @align(16) @size(4 * (2 + 2)) hits: Counter, place: array<vec3<f32>, 2>, }
    struct Whole { flag: bool, grid: Grid, turn: Turn, last: vec2i };
    struct Turn { by: mat3x2f }
    var<workgroup> plain: f32;
    var<workgroup> single: atomic<u32>;
    var<workgroup> turns: array<mat2x2<f32>, 3>;
"""


@pytest.mark.parametrize("size", ["1", "3, 2, 2,", "256"])
def test_every_type(size):
    places = [
        ("whole.flag", "true", 1),
        ("atomic whole.grid[i / 5][i % 5].hits", "-1", 15),
        ("whole.grid[i / 10][i / 2 % 5].place[i % 2]", "vec3f(2)", 30),
        ("whole.turn.by[i]", "vec2f(3)", 3),
        ("whole.last", "vec2i(4)", 1),
        ("plain", "5.0", 1),
        ("atomic single", "6u", 1),
        ("turns[i / 2][i % 2]", "vec2f(7)", 6),
    ]
    checking(EVERY_TYPE, places, size)


def test_lengths_and_sizes_that_are_expressions():
    declarations = """
        const WIDTH = 6; override depth = 9u; @id(3) override lanes: i32 = 5;
        var<workgroup> a: array<u32, (WIDTH >> 1) * N>;
        var<workgroup> b: array<T, depth * 2>;
        var<workgroup> c: array<array<u32,1<<2>,select(2, max(3, WIDTH), WIDTH > 1 && N < 9)>;
        var<workgroup> d: array<u32, array<i32, 2>(1, 11)[1]>;
    """
    places = [("a[i]", "1u", 21), ("b[i]", "2", 18), ("c[i / 4][i % 4]", "3u", 24)]
    checking(declarations, [*places, ("d[i]", "4u", 11)], "WIDTH >> 1, lanes", N=7, T="i4")


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_wide_types(dtype, stream):
    if dtype not in map(str, stream.device.native_dtypes):
        pytest.skip(f"the device has no {dtype} of its own")
    declarations = "var<workgroup> a: array<T, 20>; var<workgroup> b: vec2<T>;"
    checking(declarations, [("a[i]", "T(1)", 20), ("b", "vec2<T>(2)", 1)], T=dtype)


def test_all_the_memory_that_a_device_has(stream):
    words = stream.device.limits["max-compute-workgroup-storage-size"] // 4
    declarations = "var<workgroup> a: array<u32, N>; var<workgroup> unused: array<u32, N>;"
    checking(declarations, [("a[i]", "1u", words)], "64", N=words)


COUNT = """
    atomicAdd(&count, 1u);
    workgroupBarrier();
    atomicMax(&out[0], atomicLoad(&count));
"""
COUNTER = "var<workgroup> count: atomic<u32>;"
ENTRY = "@compute @workgroup_size(64) fn main"
SPELLINGS = {
    "no parameters": f"{COUNTER} {ENTRY}() {{ {COUNT} }} // the end",
    "its own index": f"{COUNTER} {ENTRY}(@builtin(local_invocation_index) n: u32) {{ {COUNT} }}",
    "an index in a struct": f"""
        struct In {{
            @builtin(workgroup_id) g: vec3<u32>, @builtin( local_invocation_index, ) n: u32
        }}
        alias Given = In;
        {ENTRY}(@builtin(num_workgroups) all: vec3u, given: Given,) {{ {COUNT} }} {COUNTER}""",
    "a struct without one": f"""
        struct In {{ @builtin(workgroup_id) local_invocation_index: vec3<u32> }}
        {COUNTER} {ENTRY}(given: In) {{ {COUNT} }}""",
    "helpers, and names that are taken": f"""
        {COUNTER} fn outer() {{ wgarray_zero(); }} fn wgarray_zero() {{ {COUNT} }}
        {ENTRY}(@builtin(local_invocation_index) count: u32) {{ outer(); }}""",
    "comments and spacing": f"""
        /* /* nested */ var<workgroup> gone: u32; {{ */ // fn main() {{ /*
        var/**/<\r\n workgroup // >
        >count\u200e:atomic< u32 >;; const_assert 1 < 2;
        @ workgroup_size( 8 , /* 3, */ 8 )@compute
        fn/* ( */cafe\u0301 ( // @builtin(local_invocation_index) n: u32
        )/* {{ */{{{COUNT}}}""",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    source = SPELLINGS[name]
    assert run(source) == [64, 0]
    assert wg.jit(lambda: wg.kernel(OUT + source)(outputs=[(2, "u4")], workgroups=9))()[0][0] == 64
    before, after = (x.split("\n") for x in (source, zeroing.with_zeroing(source)))
    assert 1 <= sum(x != y for x, y in zip(before, after)) <= 2


def test_no_array_is_assigned_whole():
    """FXC would unroll such an assignment."""
    source = f"{EVERY_TYPE} {ENTRY}() {{ _ = &whole; _ = &turns; }}"
    added = zeroing.with_zeroing(source).partition("\nfn wgarray_zero")[2]
    kinds = {"bool", "Signed", "vec3<f32>", "Turn", "vec2i", "mat2x2<f32>"}
    assert set(re.findall(r"[=,] ([\w<>]+)\(\)", added)) == kinds
    assert added.count("for (") == added.count("+= u32(64)") == 3


def test_a_shader_that_uses_no_workgroup_memory_is_left_alone():
    source = f"{COUNTER} struct S {{ count: u32 }} {ENTRY}() {{ var s: S; s.count = 1u; }}"
    assert zeroing.with_zeroing(source) == source


@pytest.mark.parametrize(
    "source, line",
    [
        (f"{COUNTER}\n{ENTRY}() {{ {COUNT}\n missing(); }}", 8),
        (f"{COUNTER}\n{ENTRY}() {{ atomicAdd(&count, 1.5); }}", 3),
        (f"alias A = array<A, 2>;\nvar<workgroup> a: A; {ENTRY}() {{ _ = a; }}", 2),
        (f"{ENTRY}() {{ _ = a; }}\nvar<workgroup> a: array<u32, 0>;", 3),
        (f"{COUNTER} {ENTRY}(\n{{", 3),
    ],
)
def test_errors_quote_the_user_s_own_lines(source, line):
    with pytest.raises(wg.KernelError, match=f"wgsl:{line}:") as caught:
        run(source)
    assert "wgarray_zero" not in str(caught.value)


def test_comments_become_blanks():
    for text, kept in ("a/*/*/ */*/b", "ab"), ("a//*\rb/*//*/ */c", "abc"), ("a /* b", "ab"):
        found = syntax.without_comments(text)
        assert len(found) == len(text) and "".join(found.split()) == kept
