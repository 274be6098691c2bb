"""Headless Chromium, driven over its DevTools pipe, with no way to the network."""

import base64
import json
import os
import select
import subprocess
import time

from harness import TIMEOUT

FLAGS = [
    "--headless",
    "--no-sandbox",  # which needs privileges that containers lack
    "--no-first-run",
    "--no-zygote",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]


class Browser:
    """One tab. `events` holds what the browser has reported since the page was opened."""

    def __init__(self, folder):
        # The browser takes commands on descriptor 3 and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh"]
        with (folder / "chromium.log").open("w") as log:
            self.process = subprocess.Popen(
                [*shell, "chromium", *FLAGS, f"--user-data-dir={folder}", "about:blank"],
                env=os.environ | {"HOME": str(folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        self.events, self.unread, self.last_id, self.tab = [], b"", 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.tab = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(1200, 1000)

    def close(self):
        self.process.stdin.close()  # it ends with its pipe
        self.process.wait(TIMEOUT)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], TIMEOUT)[0], "Chromium hung"
            data = self.process.stdout.read(1 << 20)
            assert data, "Chromium ended; see chromium.log"
            self.unread += data
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": params, **self.tab}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def reported(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def open(self, path):
        self.events = []
        self.call("Page.navigate", url=path.as_uri())
        while not self.reported("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression):
        """The value of `expression` for each element `e` that matches."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((e) => {expression})")

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def await_match(self, selector):
        deadline = time.monotonic() + TIMEOUT
        while not self.texts(selector):
            assert time.monotonic() < deadline, f"nothing came to match {selector}"
            time.sleep(0.02)

    def hover(self, selector, text=""):
        """Moves the mouse to the first match whose text begins with `text`."""
        index = [each.startswith(text) for each in self.texts(selector)].index(True)
        point = self.evaluate(f"""{{
            const e = document.querySelectorAll({json.dumps(selector)})[{index}];
            e.scrollIntoView({{block: "center"}});
            const box = e.getBoundingClientRect();
            ({{x: box.x + box.width / 2, y: box.y + box.height / 2}});
        }}""")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
        return point

    def click(self, selector, text=""):
        point = self.hover(selector, text)
        for action in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=action, button="left", clickCount=1, **point)

    def drag(self, selector, start, end):
        """Between two shares of the element's width."""
        middle = self.hover(selector)
        (width,) = self.each(selector, "e.getBoundingClientRect().width")
        for action, share in ("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end):
            point = middle | {"x": middle["x"] + (share - 0.5) * width}
            self.call("Input.dispatchMouseEvent", type=action, button="left", clickCount=1, **point)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
