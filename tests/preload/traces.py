"""Reads traces with the command's reader, and makes them from docs/trace-format.md alone."""

import json

from harness import BUILD, execute

DUMP = BUILD / "tests/trace/dump-trace"
HEADER = b"vramshim trace\n\x01"
(PROCESS, DEVICE, MODULE, NATIVE_FRAME, PYTHON_FRAME, STACK) = range(1, 7)
(ALLOCATION, FREE, ABANDONMENT, REFUSAL, LEDGER, FINISHED, STOPPED) = range(7, 14)
EXIT = 15


class Trace:
    """Its tables are attributes. Texts have one character for each byte."""

    def __init__(self, path):
        *self.events, tables = json.loads(f"[{','.join(execute([DUMP, path]).out.split())}]")
        self.__dict__.update(tables)

    def of(self, *types):
        return [event for event in self.events if event["type"] in types]

    def sizes(self, *types):
        return [event["bytes"] for event in self.of(*types)]


def _field(value):
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return _field(len(value)) + value.encode("latin-1")
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _field(value >> 7)


def encode(*records):
    """Each record is its type and its fields: numbers, texts, and bytes that go in as they are."""
    needs_format_2 = any(record[0] == EXIT for record in records)
    content, state = HEADER[:-1] + b"\2" if needs_format_2 else HEADER, 2166136261
    for record_type, *fields in records:
        body = b"".join(map(_field, fields))
        record = bytes([record_type]) + _field(len(body)) + body
        for byte in record:
            state = (state ^ byte) * 16777619 % 2**32
        content += record + (state >> 16).to_bytes(2, "little")
    return content
