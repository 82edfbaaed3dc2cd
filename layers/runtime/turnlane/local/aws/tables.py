"""DynamoDB."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from botocore import xform_name
from moto.core.exceptions import JsonRESTError, ServiceException
from moto.dynamodb.models.utilities import dynamo_to_dict
from moto.dynamodb.responses import DynamoHandler

from turnlane.aws.direct import from_wire
from turnlane.local.aws.backends import stop_tracking
from turnlane.local.aws.corrections import AtomicBackend, Write, check_request
from turnlane.local.calls import Request, Response, to_wire
from turnlane.local.journal import Change, Journal
from turnlane.local.template import TABLE, Template

_TOKENS_KEPT = 1_000
_CREATED_WITH = ("AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes", "LocalSecondaryIndexes")

stop_tracking("dynamodb")


class _Handler(DynamoHandler):
    """moto's operations without its HTTP layer, which costs several times what they do."""

    def __init__(self, backend: AtomicBackend, params: dict[str, Any]) -> None:
        self._backend = backend
        self.body = self.params = params
        self.automated_parameter_parsing = True
        self.uri_match = {}

    @property
    def dynamodb_backend(self) -> AtomicBackend:
        return self._backend


class Tables:
    def __init__(self, template: Template, journal: Journal) -> None:
        self.backend = AtomicBackend(lambda writes: journal.write(self._changes(writes)))
        self._logical_ids: dict[str, str] = {}
        self._committed: deque[str] = deque(maxlen=_TOKENS_KEPT)
        for logical_id, properties in template.resources(TABLE).items():
            name = template.name(logical_id)
            definition = {key: properties[key] for key in _CREATED_WITH if key in properties}
            self._perform("CreateTable", {"TableName": name, "BillingMode": "PAY_PER_REQUEST", **definition})
            with self.backend.atomically():
                for item in journal.restore(logical_id).values():
                    self.backend.put_item(name, from_wire(json.dumps(item)))
            self._logical_ids[name] = logical_id

    def serve(self, request: Request) -> Response:
        params = from_wire(request.body)
        try:
            return Response.of(self._perform(request.operation, params) or {})
        except JsonRESTError as error:
            return Response.of(json.loads(error.description), error.code or 400)
        except ServiceException as error:
            return Response.error("dynamodb", error.code, error.message)

    def _perform(self, operation: str, params: dict[str, Any]) -> Any:
        """moto would make a transaction again when it is sent again under the same token."""
        check_request(params)
        token = params.get("ClientRequestToken")
        with self.backend.atomically():
            if token and token in self._committed:
                return {}
            result = getattr(_Handler(self.backend, params), xform_name(operation))().result
        if token:
            self._committed.append(token)
        return result

    def _changes(self, writes: Sequence[Write]) -> Iterator[Change]:
        for table, before, after in writes:
            if (item := after or before) and table.name in self._logical_ids:
                key = to_wire(dynamo_to_dict([item.hash_key, item.range_key]))
                yield self._logical_ids[table.name], key, after and dynamo_to_dict(after.attrs)
