"""Lambda's execution environments as processes, so that a function's CPU and memory are nobody else's."""

import json
import socket
import threading
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection

from tests.benchmarks import environments
from tests.benchmarks.processes import cpu_of, free_port, running, wait_for_port
from turnlane.local import FunctionError

ADAPTER = environments.HERE / "adapter"


@dataclass(frozen=True)
class Invoked:
    """`cpu` is in seconds. If the invocation was `cold`, that includes starting the interpreter."""

    function: str
    cpu: float
    cold: bool
    log_bytes: int


class Sandboxes(ExitStack):
    """One function's processes. It has a handler module's `handler` and `app`, and passes each call to a free one."""

    def __init__(self, function, stack, variables, log, report, extras=()):
        super().__init__()
        self.processes = []
        self.on_change = lambda: None
        """Called as each invocation begins, and as it ends."""
        self._function, self._stack, self._log, self._report = function, stack, log, report
        self._folder = environments.ROOT / stack.functions.properties[function]["CodeUri"]
        self._variables = stack.variables(function) | variables
        self._variables |= {"AWS_ACCESS_KEY_ID": function, "PYTHONPATH": str(self._folder)}
        self._variables["AWS_LAMBDA_INITIALIZATION_TYPE"] = "on-demand"
        self._python = environments.functions(*extras)
        self._free = []
        self._lock = threading.Lock()

    def handler(self, event, context):
        self.on_change()
        with self._lock:
            process, line, spent = self._free.pop() if self._free else self._start_runtime()
        logged = self._log.tell()
        request = [event, context.aws_request_id, context.deadline, self._stack.clock.skipped]
        line.write(json.dumps(request).encode() + b"\n")
        line.flush()
        if not (reply := line.readline()):
            raise FunctionError("Runtime.ExitError", f"The process exited. See {self._log.name}")
        self._release(process, line, spent, logged)
        return json.loads(reply)

    async def app(self, scope, receive, send):
        """What Lambda Web Adapter does. An invocation has a thread to itself, so this can block."""
        self.on_change()
        with self._lock:
            process, port, spent = self._free.pop() if self._free else self._start_server()
        logged, target = self._log.tell(), (scope["raw_path"] + b"?" + scope["query_string"]).decode()
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            asked = {name.decode(): value for name, value in scope["headers"]}
            asked["x-clock-skipped"] = str(self._stack.clock.skipped)
            connection.request(scope["method"], target, (await receive())["body"] or None, asked)
            response = connection.getresponse()
            headers = [(b"content-type", response.getheader("content-type").encode())]
            await send({"type": "http.response.start", "status": response.status, "headers": headers})
            while chunk := response.read1():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        self._release(process, port, spent, logged)
        await send({"type": "http.response.body"})

    def kill(self):
        """End every process, busy or not, so that the next invocation is a cold start."""
        for process in self.processes:
            process.kill()
        self._free.clear()
        self.processes.clear()

    def _release(self, process, address, spent, logged):
        self.on_change()
        total = cpu_of(process.pid)
        self._report(Invoked(self._function, total - spent, not spent, self._log.tell() - logged))
        self._free.append((process, address, total))

    def _start_runtime(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            script = environments.HERE / "bootstrap.py"
            process = self._start(["-P", script, str(theirs.fileno())], pass_fds=[theirs.fileno()])
            return process, self.enter_context(ours.makefile("rwb")), 0

    def _start_server(self):
        port = free_port()
        process = self._start(["-m", "turnlane.aws.web_adapter", "served:app", str(port)], cwd=ADAPTER)
        wait_for_port(process, port)
        return process, port, 0

    def _start(self, arguments, **options):
        command = [self._python, "-u", *arguments]
        process = self.enter_context(running(command, self._variables, stdout=self._log, stderr=self._log, **options))
        self.processes.append(process)
        return process
