"""An AWS call, as middleware and the emulated services see it."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any
from xml.sax.saxutils import escape

if TYPE_CHECKING:
    from botocore.awsrequest import AWSResponse

    from turnlane.local.functions import Invocation


@dataclass(frozen=True)
class Request:
    """An HTTP request to an AWS service. Header names are in lower case."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes = field(repr=False)

    @property
    def operation(self) -> str:
        """The operation, for services that speak the JSON protocol."""
        return self.headers.get("x-amz-target", "").rpartition(".")[2]


@dataclass(frozen=True)
class Response:
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    remote: AWSResponse | None = None
    """Bedrock's own response, whose body is still arriving."""

    @classmethod
    def of(cls, document: Any, status: int = 200) -> Response:
        return cls(status, {"content-type": "application/x-amz-json-1.0"}, to_wire(document).encode())

    @classmethod
    def error(cls, service: str, code: str, message: str = "", status: int = 400, **fields: Any) -> Response:
        """An error in the service's own wire format. `fields` are further members, such as `CancellationReasons`."""
        if service in ("s3", "sts", "sns"):
            xml = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
            xml = xml if service == "s3" else f"<ErrorResponse>{xml}</ErrorResponse>"
            return cls(status, {"content-type": "application/xml"}, xml.encode())
        body = cls.of({"__type": code, "message": message, **fields})
        return cls(status, {**body.headers, "x-amzn-errortype": code}, body.body)

    @classmethod
    def function_error(cls, error_type: str, message: str) -> Response:
        """Lambda's answer when the function that it invoked has failed."""
        payload = json.dumps({"errorType": error_type, "errorMessage": message})
        return cls(headers={"x-amz-function-error": "Unhandled"}, body=payload.encode())

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Call:
    """One attempt at one AWS operation. A retry by botocore is another `Call`."""

    function: str
    invocation: Invocation | None
    """None if the call came from a thread that did not inherit the invocation's context."""
    service: str
    operation: str
    params: Mapping[str, Any] = field(repr=False)


Interceptor = Callable[[Call, Callable[[], Response]], Response]
"""Middleware: given a call and `proceed`, it returns `proceed()`, or a response of its own, or raises."""


def to_wire(document: Any) -> str:
    """JSON as AWS writes it: binary in base64, and times in Unix seconds."""
    return json.dumps(document, default=_scalar, separators=(",", ":"))


def _scalar(value: bytes | datetime) -> str | float:
    return value.timestamp() if isinstance(value, datetime) else base64.b64encode(value).decode()
