"""The commands and flags that --help offers."""

import re
import shutil
from functools import cache

import pytest

from harness import CLI, execute


def need(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")


@cache
def help_of(*command):
    return execute([CLI, *command, "--help"]).out


def commands():
    listed = help_of().split("Commands:\n")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)  ", listed, re.M)


def flags_of(command):
    return re.findall(r"^  (?:-\w, )?(--[a-z-]+)", help_of(command), re.M)
