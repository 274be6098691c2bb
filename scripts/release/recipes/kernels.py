"""Has JupyterHub start two users' kernels, and runs cells in them as a browser would."""

import json
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import websocket  # type: ignore[import-not-found]

HUB = "127.0.0.1:8000"
HEADERS = {"Authorization": f"token {sys.argv[1]}"}


def ask(method: str, path: str) -> Any:
    with urlopen(Request(f"http://{HUB}/{path}", headers=HEADERS, method=method)) as answer:
        return json.loads(answer.read() or "null")


def eventually(condition: Callable[[], object]) -> None:
    for _ in range(300):
        try:
            if condition():
                return
        except OSError as error:
            print(error)
        time.sleep(1)
    raise TimeoutError


class Kernel:
    def __init__(self, user: str) -> None:
        name = ask("POST", f"user/{user}/api/kernels")["id"]
        self.user = user
        self.socket = websocket.create_connection(
            f"ws://{HUB}/user/{user}/api/kernels/{name}/channels", header=HEADERS, timeout=300
        )

    def cell(self, expression: str) -> str:
        """Runs an expression that may use gpu.py, and returns its value as shown."""
        name = uuid.uuid4().hex
        header = {"msg_id": name, "msg_type": "execute_request", "version": "5.3"}
        code = f"import sys; sys.path.append('/recipes'); import gpu; {expression}"
        request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
        self.socket.send(json.dumps(request | {"content": {"code": code, "silent": False}}))
        while True:
            message = json.loads(self.socket.recv())
            assert message["msg_type"] != "error", message
            if message["msg_type"] == "execute_result":
                value = str(message["content"]["data"]["text/plain"])
                print(f"{self.user}: {expression} -> {value}", flush=True)
                return value


def start_server(user: str) -> None:
    ask("POST", f"hub/api/users/{user}")
    ask("POST", f"hub/api/users/{user}/server")
    eventually(lambda: ask("GET", f"hub/api/users/{user}")["server"])


eventually(lambda: ask("GET", "hub/api/"))
start_server("ada")
start_server("sam")
first, second, student = Kernel("ada"), Kernel("ada"), Kernel("sam")

assert [kernel.cell("gpu.total()") for kernel in (first, student)] == ["1100", "1024"]
assert first.cell("gpu.allocate(800)") == "True"
assert second.cell("gpu.allocate(800)") == "False"
assert student.cell("gpu.allocate(800)") == "True"
assert student.cell("gpu.allocate(280)") == "False"
assert first.cell("gpu.free()") == "True"
assert second.cell("gpu.allocate(800)") == "True"
subprocess.run(["vramshim", "top"], check=True)

with Path("/etc/vramshim.toml").open("a") as policy:
    policy.write('\n[users.ada]\nlimit = "2GiB"\n')
eventually(lambda: first.cell("gpu.allocate(800)") == "True")
assert student.cell("gpu.total()") == "1024"
