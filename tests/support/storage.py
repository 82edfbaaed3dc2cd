"""Looking at everything that a stack has stored."""

import zlib
from contextlib import suppress
from unittest.mock import patch

from turnlane.domain.errors import Unavailable
from turnlane.store.objects import Objects


def stored(world):
    """Each item and object by name, with its bytes inflated."""
    runtime = world.stack.runtime
    for item in _items(runtime):
        body = zlib.decompress(item["zip"]["B"]) if "zip" in item else b""
        yield f"{item['pk']['S']} {item['sk']['S']} ({item['kind']['S']})", repr(item).encode() + body
    for page in runtime.client("s3").get_paginator("list_objects_v2").paginate(Bucket=runtime.objects.bucket):
        for name in (found["Key"] for found in page.get("Contents", [])):
            data = runtime.objects.get(name)
            with suppress(zlib.error):
                data = zlib.decompress(data)
            yield name, name.encode() + data


def _items(runtime):
    """botocore's parser would take an eighth of the fault matrix's time."""
    request = {"TableName": runtime.setting("TABLE")}
    while True:
        page = runtime.direct("dynamodb").call("Scan", **request)
        yield from page["Items"]
        if "LastEvaluatedKey" not in page:
            return
        request["ExclusiveStartKey"] = page["LastEvaluatedKey"]


def traces(world, marker):
    """The names of whatever holds the marker."""
    return [name for name, data in stored(world) if marker.encode() in data]


def bucket_refuses_deletion():
    """For a `with` block, in which rows can be deleted but their bodies stay."""
    return patch.object(Objects, "delete_under", side_effect=Unavailable("STORAGE_UNAVAILABLE", "S3 kept them."))
