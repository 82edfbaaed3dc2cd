"""Answers the invocation of a `lambda` tool's function with the handler that the tool names as `local`."""

import base64
import json
import logging
import re
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from turnlane.clock import Clock
from turnlane.configuration import Project
from turnlane.local.calls import Request, Response
from turnlane.local.functions import Invocation

_INVOCATION = re.compile(r"/functions/([^/]+)/invocations")

_log = logging.getLogger("turnlane.local")


def invoked_function(request: Request) -> str | None:
    return unquote(found[1]) if (found := _INVOCATION.search(request.url)) else None


def invoke_locally(project: Project, function: str, request: Request, clock: Clock) -> Response:
    """The event and the result pass through JSON, and an exception is reported as Lambda reports one."""
    tool = next((tool for tool in project.config.tools.values() if tool.function == function and tool.local), None)
    try:
        if not (tool and tool.local):
            raise LookupError(f'The local stack has no function {function}. Give its tool `local: "module:handler"`.')
        handler: Any = project.load(tool.local)
        context: Any = Invocation(function, {"Timeout": tool.timeout_seconds}, clock, json.loads(request.body))
        context.client_context = SimpleNamespace(
            **json.loads(base64.b64decode(request.headers["x-amz-client-context"]))
        )
        return Response(body=json.dumps(handler(context.event, context)).encode())
    except Exception as error:
        _log.warning("The function %s failed.", function, exc_info=True)
        return Response.function_error(type(error).__name__, str(error))
