"""The reader of traces: the documented format, and what it says of a file that is not right."""

import gzip
import os
import pty
import subprocess

import pytest

import traces as t
from harness import CLI, GIB, MIB, ROOT, execute
from reports import report, rows
from traces import DUMP, Trace, encode

# Released traces must open for ever: never make these files anew.
GOLDEN = ROOT / "tests/trace/format-1.trace"
RELEASED = ROOT / "tests/trace/recorded-by-0.1.0.trace"
PROCESS = (t.PROCESS, 4711, 3, 1_700_000_000 * 10**9, 1_699_999_999 * 10**9, "n1", 2, "./app", "-v")
DEVICE = (t.DEVICE, "cuda", 1, "GPU-01", "Example", 16 * GIB)
BASE = 0x7F00_0000_0000
RECORDS = [
    PROCESS,
    DEVICE,
    (t.LEDGER, 0x10, 100, 2 * 4711, 2 * MIB, 8 * GIB + 1),
    (t.MODULE, "/opt/app", "\x01\xfe", 12345, 99),
    (t.NATIVE_FRAME, 1, 0x1234),
    (t.PYTHON_FRAME, "train.py", "step", 42),
    (t.NATIVE_FRAME, 0, BASE),
    (t.STACK, 3, 0, 1, 2),
    (t.ALLOCATION, 0, 50, 2 * BASE, MIB, 1),
    (t.DEVICE, "cuda", 0, "", "pinned", 0),
    (t.ALLOCATION, 0x78, 50, 2, 1, 2 * 0x5000, 2 * 4096 - 1, 300, 0),
    (t.REFUSAL, 0x62, 1000, 0, 2 * 0x5000 - 1, 9 * GIB, 1, 1, 8 * GIB + 1, 5 * MIB + 1),
    (t.FREE, 0x10, 0, 1, 2 * 4096, MIB, 1),
    (t.ABANDONMENT, 0x28, 7, 1, 2 * 4096 - 1, 300, 0),
    (t.FINISHED,),
]


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "t.trace").write_bytes(content)
        return tmp_path / "t.trace"

    return write


def error_of(path):
    message = execute([DUMP, path], code=2).err
    assert str(path) in message and message.count("\n") == 1
    return message


def test_a_trace_of_format_1_opens():
    assert GOLDEN.read_bytes() == encode(*RECORDS)
    trace = Trace(GOLDEN)
    assert (trace.pid, trace.rank, trace.host, trace.command) == (4711, 2, "n1", ["./app", "-v"])
    assert trace.start - trace.run_start == 10**9
    assert [(d["index"], d["total_bytes"]) for d in trace.devices] == [(0, 16 * GIB), (-1, 0)]
    assert list(trace.modules[1].values()) == ["/opt/app", "\x01\xfe", 12345, 99]
    assert [list(trace.frames[i].values()) for i in trace.stacks[1]] == [
        [1, 0x1234],
        ["train.py", "step", 42],
        [0, BASE],
    ]
    fields = ("type", "time", "thread", "device", "kind", "stream", "address", "bytes", "stack")
    assert [tuple(event[name] for name in fields) for event in trace.events] == [
        ("ledger", 100, 4711, 0, "device", 0, 0, 0, 0),
        ("allocation", 150, 4711, 0, "device", 0, BASE, MIB, 1),
        ("allocation", 200, 4712, 1, "pinned", 0x5000, BASE - 4096, 300, 0),
        ("refusal", 1200, 4712, 0, "stream_ordered", 0, 0, 9 * GIB, 1),
        ("free", 1200, 4711, 0, "device", 0, BASE, MIB, 1),
        ("abandonment", 1207, 4711, 1, "pinned", 0, BASE - 4096, 300, 0),
    ]
    ledger, refusal = trace.of("ledger", "refusal")
    assert (ledger["reserved"], ledger["cap"]) == (2 * MIB, 8 * GIB)
    assert (refusal["by_cap"], refusal["cap"], refusal["not_ours"]) == (1, 8 * GIB, 5 * MIB)
    assert trace.is_finished and not trace.is_cut_off


def test_a_trace_that_the_first_release_recorded_opens_whole():
    """Three times, its script freed 16 MiB of scratch and kept 100 MiB, under a cap of 256."""
    trace = Trace(RELEASED)
    assert trace.is_finished and not trace.is_cut_off
    assert trace.sizes("allocation") == [n * MIB for n in (1, 16, 100, 16, 100, 16)]
    assert (trace.sizes("free"), trace.sizes("refusal")) == ([16 * MIB] * 3, [100 * MIB])
    (holder,) = rows(report(RELEASED).out, "Held at the failure")
    assert (holder.size, holder.count, holder.frames[0].split()[0]) == ("200 MiB", 2, "keep")
    assert "takes a cap of 304MiB" in execute([CLI, "replay", RELEASED]).out


def test_a_trace_cut_anywhere_is_read_up_to_the_cut(file):
    content, events = GOLDEN.read_bytes(), Trace(GOLDEN).events
    ends = [len(encode(*RECORDS[: n + 1])) for n in range(len(RECORDS))]
    for size in range(1, ends[0]):
        assert "is cut off before its first record" in error_of(file(content[:size]))
    for size in range(ends[0], len(content)):
        trace = Trace(file(content[:size]))
        whole = [record for record, end in zip(RECORDS, ends) if end <= size]
        assert trace.events == events[: sum(record[0] >= t.ALLOCATION for record in whole)]
        assert (trace.is_finished, trace.is_cut_off) == (False, size not in ends)


def test_no_changed_byte_is_misread(file):
    content, events = GOLDEN.read_bytes(), Trace(GOLDEN).events
    refused = 0
    for at, byte in enumerate(content):
        for wrong in {byte ^ (1 << at % 8), 0} - {byte}:
            path = file(content[:at] + bytes([wrong]) + content[at + 1 :])
            if execute([DUMP, path], code=None).code == 2:
                refused += 1
            else:  # a length that now passes the end looks like a cut, and a blank end like a kill
                trace = Trace(path)
                assert not trace.is_finished and trace.events == events[: len(trace.events)]
    assert refused > 1.8 * len(content)


def test_a_lost_record_or_a_blank_part_is_damage(file):
    content, start, end = GOLDEN.read_bytes(), *(len(encode(*RECORDS[:n])) for n in (2, 3))
    assert f"corrupt at byte {start}: a checksum" in error_of(file(content[:start] + content[end:]))
    blanked = content[:start] + bytes(MIB) + content[end:]
    assert f"corrupt at byte {start}: a part of it is blank" in error_of(file(blanked))


def test_a_process_may_die_at_any_store_of_a_record(file):
    before = encode(*RECORDS[:8])
    record = encode(*RECORDS[:9])[len(before) :]
    for stored in range(1, len(record) + 1):
        trace = Trace(file(before + b"\0" + record[1:stored] + bytes(4096)))
        assert (len(trace.events), trace.is_finished, trace.is_cut_off) == (1, False, False)


def test_later_additions_to_the_format_are_skipped(file):
    records = [(*PROCESS, 1), (200, "x" * 300_000), (*DEVICE, "new"), (t.FREE, 0, 1, 2, 5, 0, 9)]
    assert Trace(file(encode(*records))).sizes("free") == [5]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is empty"),
        (b'{"format": 1}', "is not a vramshim trace"),
        (bytes(100), "is not a vramshim trace"),
        (t.HEADER[:-1] + b"\x03", "format 3, and this vramshim reads up to 2"),
        (gzip.compress(encode(PROCESS)), "gzip -dc FILE | vramshim report -"),
        (encode(DEVICE), "does not begin with its process"),
        (encode(PROCESS, PROCESS), "a second process"),
        (encode(PROCESS) + b"\x06\xff\xff\xff\xff\x0f", "too long"),
        (encode(PROCESS, (t.STACK, 2**60)), "too short"),
        (encode(PROCESS, (t.STACK, 1, 0)), "unknown frame"),
        (encode(PROCESS, (t.NATIVE_FRAME, 1, 0)), "unknown module"),
        (encode(PROCESS, (t.FREE, 0, 0, 0, 0, 0)), "unknown device"),
        (encode(PROCESS, DEVICE, (t.FREE, 0, 0, 0, 0, 1)), "unknown stack"),
        (encode(PROCESS, DEVICE, (t.FREE, 10, 0, 0, 0, 0)), "unknown kind"),
        (encode(PROCESS, DEVICE, (t.FREE, 0, 2**63, 0, 0, 0)), "time is out of range"),
        (encode(PROCESS, DEVICE, (t.FREE, 0, 0, 0, 2**64, 0)), "number is too long"),
        (encode(PROCESS, (t.FINISHED,), DEVICE), "follows its end"),
        (encode(*RECORDS) * 2, "is corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_clear_error(file, content, said):
    assert said in error_of(file(content))


def test_what_is_no_file_gets_a_clear_error(tmp_path):
    assert "regular file" in error_of("/dev/zero")
    assert "is a directory" in error_of(tmp_path)
    assert "No such file" in error_of(tmp_path / "missing")
    assert "\x1b" not in execute([DUMP, "\x1b[2J"], code=2).err


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(file, on_terminal):
    path = file(encode(PROCESS, DEVICE, *[(t.FREE, 0, 0, 0, 0, 0)] * 16_000))
    ours, theirs = pty.openpty() if on_terminal else os.pipe()
    with subprocess.Popen([DUMP, path], stdout=subprocess.PIPE, stderr=theirs) as process:
        process.stdout.read(1)
        with pytest.raises(subprocess.TimeoutExpired):  # held up by the pipe, so that it takes long
            process.wait(0.3)
        process.communicate()
    os.write(theirs, b".")
    shown = b""
    while not shown.endswith(b"."):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert shown.endswith(b"%\r\x1b[K.") if on_terminal else shown == b"."
