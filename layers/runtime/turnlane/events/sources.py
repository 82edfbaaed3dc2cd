"""The consumer of the user's own queues.

A message leaves one as deliveries, as a dead letter or as a count of those dropped, or else it stays.
"""

from typing import Any

from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

from turnlane.domain.base import Json
from turnlane.domain.config import Config, EventMapping
from turnlane.domain.errors import Conflict, TurnlaneError, Unavailable
from turnlane.domain.events import QUEUE
from turnlane.events.deliveries import delivery_error
from turnlane.events.enqueue import enqueue
from turnlane.events.intake import LONGEST_RETRY_SECONDS, refuse
from turnlane.events.mapping import Message, event_request, sender_of
from turnlane.events.unwrapping import messages_in
from turnlane.queues import consume_batch
from turnlane.store.kinds.deliveries import Delivery, Refusal
from turnlane.telemetry import count
from turnlane.wiring import Runtime


def consume(runtime: Runtime, event: Json, context: Any) -> Any:
    return consume_batch(
        runtime, event, context, lambda record: _take(runtime, record), longest_delay=LONGEST_RETRY_SECONDS
    )


def messages_for(config: Config, mapping: EventMapping, message_id: str, body: str) -> list[Message]:
    return messages_in(body, message_id, config.limits.json_depth, needs_json=bool(mapping.expressions()))


def take_again(runtime: Runtime, letter: Refusal, body: str) -> Delivery:
    """A dead letter's message, under today's mapping. Records of it that were taken the first time are replays."""
    assert letter.source and letter.message_id and letter.principal
    source = runtime.config.sources.get(letter.source)
    if source is None or sender_of(source, QUEUE, letter.source).principal.owner != letter.principal.owner:
        raise Conflict("PRODUCER_CHANGED", "The message's source has been removed, or now stands for another user.")
    if not (deliveries := _enqueue_all(runtime, letter.source, letter.message_id, body)):
        raise Conflict("MESSAGE_DROPPED", "The source's `when` now drops this message. Delete the dead letter.")
    return deliveries[0]


def _take(runtime: Runtime, record: SQSRecord) -> None:
    """Whatever may pass, such as a full lane, is raised, and SQS offers the message again."""
    sources = runtime.config.sources
    if not (name := next((name for name in sources if sources[name].queue == record.event_source_arn), None)):
        raise Unavailable("SERVER_NOT_READY", "No source has this queue. A deployment may be under way.")
    try:
        _enqueue_all(runtime, name, record.message_id, record.body)
    except TurnlaneError as error:
        if error.retryable:
            raise
        letter = Refusal(
            id=Refusal.id_for(record.message_id),
            sender_id=record.attributes.sender_id,
            source=name,
            message_id=record.message_id,
            principal=sender_of(sources[name], QUEUE, name).principal,
            error=delivery_error(runtime, error),
        )
        refuse(runtime, letter, record.body)


def _enqueue_all(runtime: Runtime, name: str, message_id: str, body: str) -> list[Delivery]:
    """A record that is refused holds back none of the others. The first refusal is raised once they are in."""
    source = runtime.config.sources[name]
    deliveries, refusals = [], []
    for message in messages_for(runtime.config, source, message_id, body):
        try:
            if request := event_request(source, message):
                deliveries.append(enqueue(runtime, sender_of(source, QUEUE, name), request.event.id, request).delivery)
            else:
                count("DroppedMessages", "message dropped", source=name, messageId=message_id)
        except TurnlaneError as error:
            if error.retryable:
                raise
            refusals.append(error)
    if refusals:
        raise refusals[0]
    return deliveries
