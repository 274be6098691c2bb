"""A task of a Slurm job. It keeps what it gets until the other task has asked too."""

import os
import sys
import time
from pathlib import Path

import gpu

print(f"total={gpu.total()} granted={gpu.allocate(600)}\n", end="", flush=True)
meeting = Path(sys.argv[1])
(meeting / os.environ["SLURM_PROCID"]).touch()
while len(list(meeting.iterdir())) < int(os.environ["SLURM_NTASKS"]):
    time.sleep(0.05)
