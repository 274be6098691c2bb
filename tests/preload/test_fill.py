"""FILL: the contents of new memory."""

import pytest

from harness import MIB
from test_stream_order import script

SIZE = MIB + 3
POISON = 0xFF
KINDS = {
    "plain": f"alloc a {SIZE}",
    "ordered": f"async a {SIZE} s",
    "pitched": "pitched a 1000 30",
    "pinned": f"pin a {SIZE}",
    "managed": f"managed a {SIZE}",
}


def fresh_and_reused(kinds):
    """Reads new memory of each kind, dirties and frees it, and does so again."""
    for kind in kinds:
        for age in ("fresh", "reused"):
            yield from (KINDS[kind], "wait s", f"read {kind}.{age} a", "set a 7 s", "wait s")
            yield "free-async a s" if kind == "ordered" else "free a"


@pytest.mark.parametrize(
    ("fill", "value", "knobs"),
    [
        ("zero", 0, {"ASYNC": "pool"}),
        ("poison", POISON, {}),
        ("poison", POISON, {"POOL": "arena", "ASYNC": "pool", "FREE": "async"}),
    ],
    ids=["zero", "poison", "poison-fast"],
)
def test_every_kind_of_new_memory_is_filled(gpu, fill, value, knobs):
    run = gpu.shimmed(script("stream s", *fresh_and_reused(KINDS)), FILL=fill, **knobs)
    seen = {name: run[name] for name in run.facts if name.endswith((".fresh", ".reused"))}
    assert seen == {f"{kind}.{age}": value for kind in KINDS for age in ("fresh", "reused")}
    assert run.messages == []


def test_without_fill_a_reused_block_keeps_its_contents(any_gpu):
    assert any_gpu.shimmed(script("stream s", *fresh_and_reused(["plain"])))["plain.reused"] == 7


def test_a_fill_keeps_its_place_in_the_stream(gpu):
    run = gpu.shimmed(
        script(
            *("stream s", f"alloc out {SIZE}", f"async a {SIZE} s", "hold s", "set a 7 s"),
            *("copy out a s", "free-async a s", f"async b {SIZE} s", "done waited s"),
            *("let-go s", "wait s", "read old out", "read new b"),
        ),
        FILL="poison",
        ASYNC="pool",
    )
    assert run["b.address"] == run["a.address"]
    assert (run["waited"], run["old"], run["new"]) == (0, 7, POISON)


def test_a_fill_cannot_overwrite_what_another_stream_writes_first(gpu):
    command = script(
        *("stream s", "hold null 100", f"alloc a {SIZE}", "set a 7 s", "wait s", "wait null"),
        "read value a",
    )
    assert gpu.shimmed(command, FILL="zero")["value"] == 7
