"""Traces whose every event is known."""

import traces
from harness import GIB

DEVICE, PINNED = 0, 1


class Story:
    """Makes a trace in which each site is a Python function, which `main` calls, or the reverse."""

    def __init__(self, rank=None, name="job", main_allocates=False, run_start=0):
        self.name = name
        self.pause = 0
        self.main_allocates = main_allocates
        self.stacks = {None: 0}
        self.frames = {None: 0}
        self.records = [
            (
                traces.PROCESS,
                4321,
                0 if rank is None else rank + 1,
                run_start,
                run_start,
                name,
                1,
                name,
            ),
            (traces.DEVICE, "cuda", 1, "uuid", name, 4 * GIB),
            (traces.DEVICE, "cuda", 0, "", "", 0),
            (traces.PYTHON_FRAME, f"{name}.py", "main", 1),
        ]

    def _add(self, record_type, device, *fields):
        new_device, pinned_kind = 0x20, 8
        flags = new_device | (pinned_kind if device == PINNED else 0)
        self.records.append((record_type, bytes([flags]), 1000 + self.pause, device, *fields))
        self.pause = 0
        return self

    def wait(self, seconds):
        self.pause += round(seconds * 10**9)
        return self

    def _frame(self, function):
        if function not in self.frames:
            self.frames[function] = len(self.frames)
            name, _, line = function.partition("@")
            self.records.append((traces.PYTHON_FRAME, f"{self.name}.py", name, int(line or 7)))
        return self.frames[function]

    def _stack(self, site):
        """In a site such as "f<g", g calls f. "f@12" is line 12 of f."""
        if site not in self.stacks:
            self.stacks[site] = len(self.stacks)
            frames = [*map(self._frame, site.split("<")), 0]
            if self.main_allocates:
                frames.reverse()
            self.records.append((traces.STACK, len(frames), *frames))
        return self.stacks[site]

    def allocate(self, site, size, device=DEVICE):
        return self._add(traces.ALLOCATION, device, 0, size, self._stack(site))

    def free(self, site, size, ending=traces.FREE):
        return self._add(ending, DEVICE, 0, size, self._stack(site))

    def refuse(self, site, size, by_cap=True, not_ours=-1):
        stack = self._stack(site)
        return self._add(traces.REFUSAL, DEVICE, size, stack, int(by_cap), GIB + 1, not_ours + 1, 0)

    def save(self, path, end=traces.FINISHED):
        path.write_bytes(traces.encode(*self.records, *([(end,)] if end else [])))
        return path
