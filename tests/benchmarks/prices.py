"""The AWS bill, from metered usage and list prices: us-east-1, January 2027, with no free tier."""

import math
from collections import Counter

GB = 2**30
MILLION = 1e6
MINUTES_A_MONTH = 30 * 24 * 60

TRANSITION = 25 / MILLION
EXPRESS_REQUEST, EXPRESS_GB_SECOND = 1 / MILLION, 0.00001667
EXPRESS_GB = 64 / 1024  # Memory is billed in steps of 64 MB: 50 MB, with the definition and the state.
WRITE_UNIT, READ_UNIT = 0.625 / MILLION, 0.125 / MILLION
STORED_GB_MONTH = 0.25 + 0.20  # The table, and its point-in-time recovery.
LAMBDA_REQUEST, LAMBDA_GB_SECOND = 0.20 / MILLION, 0.0000133334
REST_REQUEST, SOCKET_MESSAGE, SOCKET_MINUTE = 3.50 / MILLION, 1 / MILLION, 0.25 / MILLION
FIFO_REQUEST, S3_REQUEST, KMS_REQUEST = 0.50 / MILLION, 5 / MILLION, 3 / MILLION
LOGGED_GB, SENT_GB, ALARM_MONTH = 0.50 + 0.03, 0.09, 0.10

# What cannot be metered off AWS, and is assumed.
CALL_SECONDS = 0.015
MEGABYTES_PER_CORE = 1769
LAMBDA_LOG_BYTES = 400
POLLS_A_MINUTE = 5 * 3  # Five pollers on each queue, each waiting 20 s.
KMS_CACHE_MINUTES = 5
KEEP_WARM_MINUTES = 4
KEEP_WARM_SECONDS = 0.01
SANDBOX_MINUTES, WORKER_START_SECONDS = 60, 3  # Lambda replaces even a sandbox that is kept warm.
UNSEEN_TRANSITIONS = 2  # Step Functions also bills a Standard execution's start and its end.
STATE_SECONDS = 0.05  # What each state adds to an Express execution, beside its function's time.
STEPS = ("WorkerFunction", "LifecycleFunction", "EraserFunction")  # Express executions wait for these.
WAITING = ("WorkerFunction", "StreamFunction")  # These are billed for as long as the model takes.


def turn_bill(usage, template, model_seconds):
    """Dollars for each item, for one turn whose model took that long. It includes a month's storage."""
    calls = Counter(call.service for call in usage.calls)
    invoked = Counter(each.function for each in usage.invocations)
    pushes = calls["apigatewaymanagementapi"]
    waits = {function: model_seconds for function in WAITING if invoked[function]}
    stored = sum(call.units.stored_bytes for call in usage.calls)
    return {
        "Step Functions": step_functions(usage, template, model_seconds),
        "Lambda": _lambda(usage, template, waits),
        "DynamoDB writes": usage.writes() * WRITE_UNIT,
        "DynamoDB reads": usage.reads() * READ_UNIT,
        "DynamoDB storage and backups, first month": stored / GB * STORED_GB_MONTH,
        "WebSocket messages, and a minute's connection": pushes and pushes * SOCKET_MESSAGE + SOCKET_MINUTE,
        "REST requests": (invoked["ApiFunction"] + invoked["StreamFunction"]) * REST_REQUEST,
        "Data sent to the client": usage.client_bytes / GB * SENT_GB,
        "Logs": _logs(usage),
        "SQS and S3 requests": calls["sqs"] * FIFO_REQUEST + calls["s3"] * S3_REQUEST,
    }


def step_functions(usage, template, model_seconds):
    """A Standard execution is billed by the transition. An Express one is by the request and by each 100 ms."""
    machines = template.resources("AWS::Serverless::StateMachine")
    express = [each for each in usage.transitions if machines[each.machine].get("Type") == "EXPRESS"]
    standard = [each for each in usage.transitions if each not in express]
    transitions = len(standard) + UNSEEN_TRANSITIONS * _executions(standard)
    if not express:
        return transitions * TRANSITION
    busy = busy_seconds(usage, template, {"WorkerFunction": model_seconds})
    seconds = sum(busy[function] for function in STEPS) + len(express) * STATE_SECONDS
    duration = math.ceil(seconds * 10) / 10 * EXPRESS_GB * EXPRESS_GB_SECOND
    return transitions * TRANSITION + _executions(express) * EXPRESS_REQUEST + duration


def idle_bill(sweep, template):
    """Dollars for each item, for a month in which nothing happens but a `sweep` each minute."""
    events = (each.get("Events", {}).values() for each in template.resources("AWS::Serverless::Function").values())
    polled = sum(event["Type"] == "SQS" for each in events for event in each)
    return {
        "Alarms": len(template.resources("AWS::CloudWatch::Alarm")) * ALARM_MONTH,
        "Lambda's polling of empty queues": polled * POLLS_A_MINUTE * MINUTES_A_MONTH * FIFO_REQUEST,
        "The sweeper's invocations": _lambda(sweep, template, {}) * MINUTES_A_MONTH,
        "The sweeper's reads": sweep.reads() * READ_UNIT * MINUTES_A_MONTH,
        "The sweeper's logs": _logs(sweep) * MINUTES_A_MONTH,
        "KMS, for the table's key": MINUTES_A_MONTH / KMS_CACHE_MINUTES * KMS_REQUEST,
        "Keeping a worker warm": _keeping_warm(template) * MINUTES_A_MONTH,
    }


def _keeping_warm(template):
    """Dollars a minute."""
    second = _megabytes(template, "WorkerFunction") / 1024 * LAMBDA_GB_SECOND
    call = LAMBDA_REQUEST + KEEP_WARM_SECONDS * second + LAMBDA_LOG_BYTES / GB * LOGGED_GB
    return call / KEEP_WARM_MINUTES + WORKER_START_SECONDS * second / SANDBOX_MINUTES


def busy_seconds(usage, template, waits):
    """How long each function is busy: its CPU at its share of a core, and all its calls and waits end to end."""
    seconds = Counter(waits)
    for invocation in usage.invocations:
        share = min(1, _megabytes(template, invocation.function) / MEGABYTES_PER_CORE)
        seconds[invocation.function] += invocation.cpu / share
    for call in usage.calls:
        seconds[call.caller] += CALL_SECONDS
    return seconds


def _executions(transitions):
    return len({each.execution for each in transitions})


def _lambda(usage, template, waits):
    busy = busy_seconds(usage, template, waits).items()
    gb_seconds = sum(seconds * _megabytes(template, function) / 1024 for function, seconds in busy)
    return len(usage.invocations) * LAMBDA_REQUEST + gb_seconds * LAMBDA_GB_SECOND


def _logs(usage):
    return sum(each.log_bytes + LAMBDA_LOG_BYTES for each in usage.invocations) / GB * LOGGED_GB


def _megabytes(template, function):
    return int(template.resources("AWS::Serverless::Function")[function]["MemorySize"])
