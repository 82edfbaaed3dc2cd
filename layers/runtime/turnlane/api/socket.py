"""The WebSocket API: a ticket opens it, and then the client subscribes to runs."""

from typing import Literal

from pydantic import Field
from pydantic_core import to_json

from turnlane.access.sockets import connect
from turnlane.domain.base import Incoming, Json
from turnlane.domain.documents import validating
from turnlane.domain.errors import Invalid, TurnlaneError
from turnlane.domain.run.records import Subscribed
from turnlane.runs import subscriptions
from turnlane.runs.broadcast import post
from turnlane.schemas.sockets import Pong, SocketError
from turnlane.store.kinds.credentials import Connection
from turnlane.subagents import threads
from turnlane.subagents.threads import get_thread
from turnlane.wiring import Runtime


class Command(Incoming):
    action: Literal["subscribe", "unsubscribe", "ping"]
    run_id: str | None = None
    conversation_id: str | None = None
    thread_id: str | None = None
    task_id: str | None = None
    after: int = Field(0, ge=0)
    cancel_on_disconnect: bool = False


def handle(runtime: Runtime, event: Json) -> Json:
    connection_id, route = event["requestContext"]["connectionId"], event["requestContext"]["routeKey"]
    if route == "$connect":
        ticket = (event.get("queryStringParameters") or {}).get("ticket", "")
        return {"statusCode": 200 if connect(runtime, connection_id, ticket) else 401}
    if route == "$disconnect":
        subscriptions.disconnect(runtime, connection_id)
        return {"statusCode": 200}
    try:
        _run_command(runtime, subscriptions.live_connection(runtime, connection_id), event.get("body") or "")
    except TurnlaneError as error:
        post(runtime, connection_id, [to_json(SocketError(error={"code": error.code, "message": error.message}))])
    return {"statusCode": 200}


def _run_command(runtime: Runtime, connection: Connection, body: str) -> None:
    with validating():
        command = Command.model_validate_json(body)
    listener = Subscribed(
        connection_id=connection.id, until=connection.until, cancel_on_disconnect=command.cancel_on_disconnect
    )
    match command:
        case Command(action="ping"):
            post(runtime, connection.id, [to_json(Pong(pong=True))])
        case Command(action="subscribe", task_id=str(), cancel_on_disconnect=True):
            raise Invalid(
                "INVALID_REQUEST", "A child's activity controls nothing, so it takes no `cancelOnDisconnect`."
            )
        case Command(action="subscribe", conversation_id=str(parent_id), thread_id=str(child_id), task_id=str(task_id)):
            thread = get_thread(runtime, connection.principal, parent_id, child_id)
            threads.watch(runtime, thread, task_id, listener, command.after)
        case Command(action="unsubscribe", task_id=str(task_id)):
            subscriptions.unsubscribe(runtime, connection, task_id)
        case Command(thread_id=str()) | Command(task_id=str()):
            raise Invalid("INVALID_REQUEST", "A child's activity needs `conversationId`, `threadId` and `taskId`.")
        case Command(action="subscribe", run_id=str(run_id), conversation_id=None):
            subscriptions.subscribe(runtime, connection, run_id, listener, command.after)
        case Command(action="subscribe", run_id=None, conversation_id=str(conversation_id)):
            subscriptions.follow(runtime, connection, conversation_id, listener, command.after)
        case Command(run_id=str(run_id), conversation_id=None):
            subscriptions.unsubscribe(runtime, connection, run_id)
        case Command(run_id=None, conversation_id=str(conversation_id)):
            subscriptions.unfollow(runtime, connection, conversation_id)
        case _:
            raise Invalid("INVALID_REQUEST", "Give either `runId` or `conversationId`.")
