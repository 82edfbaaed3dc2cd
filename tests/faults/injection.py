"""What can go wrong with one AWS call, and middleware that makes it go wrong."""

import threading
from collections import Counter
from typing import NamedTuple

from turnlane.local.calls import Response

WRITES = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems")
AT_LEAST_ONCE = ("SendMessage", "StartExecution")
READS = ("GetItem", "BatchGetItem", "Query", "GetObject", "ListObjectsV2", "DescribeExecution")


class Point(NamedTuple):
    """The `nth` time that a function makes this call."""

    function: str
    operation: str
    nth: int


def faults_at(point):
    """A read changes nothing, so dying after it or losing its response is the same as a fault that is listed."""
    if point.operation in READS:
        return ["die before", "throttle", "freeze"]
    faults = ["die before", "die after", "lose response", "throttle", "freeze"]
    return faults + ["conflict"] * (point.operation in WRITES) + ["deliver twice"] * (point.operation in AT_LEAST_ONCE)


class Injector:
    """Records each call, and applies the fault, if any, that `choose` names for its point."""

    def __init__(self, stack, choose):
        self.points = []
        self.struck = 0
        self._stack = stack
        self._choose = choose
        self._counts = Counter()
        self._lock = threading.Lock()
        self.killed, self.frozen = [], []
        self._thawed = threading.Event()

    def __enter__(self):
        self._stack.interceptors.append(self)
        return self

    def __exit__(self, *_):
        self._stack.interceptors.remove(self)
        self._stack.pollers.deliver_twice = lambda record: False

    def __call__(self, call, proceed):
        with self._lock:
            self._counts[call.function, call.operation] += 1
            point = Point(call.function, call.operation, self._counts[call.function, call.operation])
            self.points.append(point)
            fault = call.invocation and self._choose(point)
            self.struck += bool(fault)
        return getattr(self, "_" + fault.replace(" ", "_"))(call, proceed) if fault else proceed()

    def thaw(self):
        """Let a frozen function go on, and wait until it has done whatever it will."""
        self._thawed.set()
        assert all(frozen.exited.wait(60) for frozen in self.frozen), "a thawed function never stopped"

    def _die_before(self, call, proceed):
        self._kill(call.invocation)
        return proceed()

    def _die_after(self, call, proceed):
        response = proceed()
        self._kill(call.invocation)
        return response

    def _kill(self, invocation):
        self.killed.append(invocation)
        invocation.kill()

    def _lose_response(self, call, proceed):
        proceed()
        return Response.error(call.service, "InternalServerError", status=500)

    def _throttle(self, call, proceed):
        if call.operation == "TransactWriteItems":
            return self._cancel(call, "ThrottlingError")
        return Response.error(call.service, "SlowDown" if call.service == "s3" else "ThrottlingException")

    def _conflict(self, call, proceed):
        if call.operation == "TransactWriteItems":
            return self._cancel(call, "TransactionConflict")
        return Response.error(call.service, "TransactionConflictException")

    def _cancel(self, call, code):
        reasons = [{"Code": code}] + [{"Code": "None"}] * (len(call.params["TransactItems"]) - 1)
        return Response.error(call.service, "TransactionCanceledException", CancellationReasons=reasons)

    def _deliver_twice(self, call, proceed):
        if call.operation == "StartExecution":
            proceed()
        else:
            self._stack.pollers.deliver_twice = lambda record: True
        return proceed()

    def _freeze(self, call, proceed):
        self.frozen.append(call.invocation)
        call.invocation.time_out()
        self._thawed.wait()
        return proceed()
