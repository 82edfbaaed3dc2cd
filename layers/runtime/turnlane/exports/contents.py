"""The files that each kind of row becomes. A browser gets none of what the API keeps for backends.

Every kind is in `EXPORTED` or in `LEFT_OUT`, and a test fails for a new one until it is.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from turnlane.access.authoring import writable_fields
from turnlane.access.keys import describe_keys
from turnlane.billing.balances import credits_of
from turnlane.conversations.graph_state import current_state
from turnlane.conversations.tree import get_conversation
from turnlane.domain.base import iso, present
from turnlane.domain.errors import CapabilityMissing, NotFound
from turnlane.exports.names import file_name, unique_name
from turnlane.runs.log import RunLog
from turnlane.runs.lookup import tool_output
from turnlane.store.format import Stored
from turnlane.store.kinds.accounts import Profile
from turnlane.store.kinds.actors import Actor
from turnlane.store.kinds.agents import AgentVersion, StoredAgent
from turnlane.store.kinds.assistants import Assistant
from turnlane.store.kinds.billing import Bill, TopUp
from turnlane.store.kinds.connections import McpConnection
from turnlane.store.kinds.conversations import Conversation, ParkedSteer, QueuedTurn, Turn
from turnlane.store.kinds.credentials import ApiKey
from turnlane.store.kinds.deliveries import Delivery, DeliveryEnvelope, Producer, Refusal, RefusedBody
from turnlane.store.kinds.exports import Export
from turnlane.store.kinds.files import File
from turnlane.store.kinds.items import StoreItem
from turnlane.store.kinds.labels import Metadata
from turnlane.store.kinds.lanes import Lane
from turnlane.store.kinds.memories import Memories
from turnlane.store.kinds.runs import Run
from turnlane.store.kinds.schedules import Schedule
from turnlane.store.kinds.timers import Timer
from turnlane.wiring import Runtime

Files = Iterator[tuple[str, bytes]]

OUTPUT_REF = re.compile(r'"outputRef": "/api/runs/([\w-]+)/outputs/([\w.]+)"')
DEEPEST_THREAD = 16


def _json(name: str, document: object) -> tuple[str, bytes]:
    return f"{name}.json", to_json(document, indent=2) + b"\n"


class Contents:
    def __init__(self, runtime: Runtime, export: Export) -> None:
        self._runtime = runtime
        self._user = export.principal
        self._private = export.private
        self._folder = lru_cache(DEEPEST_THREAD)(self._find_folder)

    def files_of(self, stored: Stored) -> Files:
        """It gives none for what has been deleted since the row was read. An unknown kind is `CapabilityMissing`."""
        if stored.tag in EXPORTED:
            with suppress(NotFound):
                yield from EXPORTED[stored.tag](self, stored.read())
        elif stored.tag not in LEFT_OUT:
            raise CapabilityMissing(f"a way to export {stored.tag} rows")

    # The account

    def profile(self, profile: Profile) -> Files:
        balance = self._runtime.config.balance
        credits = credits_of(self._runtime, self._user) if balance.enabled and balance.scope == "user" else None
        yield _json("account", present(userId=profile.user_id, tenantId=profile.tenant_id, credits=credits))

    def api_key(self, key: ApiKey) -> Files:
        yield _json(f"keys/{unique_name(key.id)}", *describe_keys(self._runtime, [key]))

    def producer(self, producer: Producer) -> Files:
        if producer.principal.owner == self._user.owner:
            yield _json(f"producers/{unique_name(producer.sender_id)}", producer.describe())

    def connection(self, connection: McpConnection) -> Files:
        yield _json(f"connections/{unique_name(connection.server)}", connection.describe())

    def top_up(self, top_up: TopUp) -> Files:
        yield _json(f"top-ups/{top_up.id[:32]}", {"credits": top_up.credits, "createdAt": iso(top_up.created_at)})

    def bill(self, bill: Bill) -> Files:
        usage = {"conversationId": bill.conversation_id, "at": iso(bill.at), "calls": bill.charges}
        yield _json(f"usage/{iso(bill.at)[:10]}/{unique_name(bill.run_id)}", usage)

    def memories(self, memories: Memories) -> Files:
        yield _json("memories", memories.describe()["memories"])

    def store_item(self, item: StoreItem) -> Files:
        if not item.expired(self._runtime.clock.now()):
            times = {"createdAt": iso(item.created_at), "updatedAt": iso(item.updated_at)}
            name = f"store/{unique_name('.'.join(item.namespace))}/{unique_name(item.name)}"
            yield _json(name, {"namespace": item.namespace, "key": item.name, "value": item.value} | times)

    def file(self, file: File) -> Files:
        if file.conversation_id:
            self._folder(file.key().pk)
        if file.status == "ready" and (content := self._runtime.objects.find(file.content_name)) is not None:
            yield _json(f"files/{file.id}", file.describe())
            yield f"files/{file.id}/{file_name(file.filename)}", content

    # Agents and schedules

    def agent(self, agent: StoredAgent) -> Files:
        facts = {"id": agent.id, "version": agent.version, "sharing": agent.sharing, "createdAt": iso(agent.created_at)}
        yield _json(f"agents/{unique_name(agent.id)}/agent", writable_fields(agent.definition) | facts)

    def agent_version(self, version: AgentVersion) -> Files:
        name = f"agents/{unique_name(version.agent_id)}/versions/{version.version:06}"
        yield _json(name, writable_fields(version.definition) | {"createdAt": iso(version.created_at)})

    def assistant(self, assistant: Assistant) -> Files:
        versions = [each.wire() | {"createdAt": iso(each.created_at)} for each in assistant.versions]
        document = {"id": assistant.id, "version": assistant.number, "versions": versions}
        yield _json(f"assistants/{unique_name(assistant.id)}", document)

    def schedule(self, schedule: Schedule) -> Files:
        cron = present(cron=schedule.cron and schedule.cron.request)
        yield _json(f"schedules/{unique_name(schedule.id)}", {**schedule.describe(), **cron})

    # Events

    def actor(self, actor: Actor) -> Files:
        yield _json(f"actors/{unique_name(actor.id)}", {**actor.describe(), "createdAt": iso(actor.created_at)})

    def delivery(self, delivery: Delivery) -> Files:
        if not delivery.expired(self._runtime.clock.now()):
            facts = {"eventId": delivery.event_id, "eventType": delivery.event_type, "agentId": delivery.agent_id}
            yield _json(f"events/{unique_name(delivery.id)}/status", {**delivery.describe(), **facts})

    def envelope(self, envelope: DeliveryEnvelope) -> Files:
        """A payload is the backend's, and may never reach a conversation."""
        sent = present(input=envelope.trigger.input, event=envelope.trigger.event if self._private else None)
        yield _json(f"events/{unique_name(envelope.delivery_id)}/event", sent)

    def refusal(self, refusal: Refusal) -> Files:
        status = {"id": refusal.id, "status": "dead", "error": refusal.error.describe()}
        yield _json(f"events/{unique_name(refusal.id)}/status", status)

    def refused_body(self, body: RefusedBody) -> Files:
        if self._private:
            yield f"events/{unique_name(body.id)}/message.txt", body.text.encode()

    # Conversations

    def conversation(self, conversation: Conversation) -> Files:
        runtime, folder, holder = self._runtime, self._folder(conversation.pk), conversation.holder
        run = RunLog.open(runtime, holder, detail="checkpoints").state if holder else None
        facts = present(
            parentConversationId=conversation.lineage and conversation.lineage.parent_id,
            unanswered=run and run.request_message(),
        )
        yield _json(f"{folder}/conversation", {**conversation.describe_in_full(), **facts})
        yield _json(f"{folder}/state", current_state(runtime, conversation, run, private=self._private)["values"])

    def metadata(self, metadata: Metadata) -> Files:
        yield _json(f"{self._folder(metadata.pk)}/metadata", metadata.fields)

    def turn(self, turn: Turn) -> Files:
        """A tool's output that the reply has only an excerpt of gets a file of its own."""
        name = f"{self._folder(turn.pk)}/turns/{turn.number:06}"
        yield (saved := _json(name, [turn.request, turn.reply]))
        for run_id, output_id in dict.fromkeys(OUTPUT_REF.findall(saved[1].decode())):
            with suppress(NotFound):
                output = tool_output(self._runtime, self._user, run_id, output_id)
                yield f"{name}/{file_name(output_id)}.txt", output.encode()

    def queued_turn(self, queued: QueuedTurn) -> Files:
        if queued.status != "admitted":
            texts = RunLog.open(self._runtime, queued.run_id).state.envelope.payload.user_texts()
            document = {"status": queued.status, "texts": texts, "createdAt": iso(queued.created_at)}
            yield _json(f"{self._folder(queued.pk)}/queued/{unique_name(queued.run_id)}", document)

    def parked_steer(self, parked: ParkedSteer) -> Files:
        yield _json(f"{self._folder(parked.pk)}/steers/{unique_name(parked.steer['steerId'])}", parked.steer)

    def timer(self, timer: Timer) -> Files:
        yield _json(f"{self._folder(timer.pk)}/timers/{unique_name(timer.name)}", timer.describe())

    def _find_folder(self, pk: str) -> str:
        """Raises `NotFound` for a conversation that has expired or is being deleted, and for a title's thread."""
        thread = Lane.named(self._runtime.table, pk)
        if not isinstance(thread, Conversation) or self._is_for_a_title(thread):
            raise NotFound("CONVERSATION_NOT_FOUND", "There is no such conversation.")
        root = f"conversations/{unique_name(get_conversation(self._runtime, self._user, thread.root_id).id)}"
        return f"{root}/threads/{unique_name(thread.id)}" if thread.lineage else root

    def _is_for_a_title(self, thread: Conversation) -> bool:
        run = Run.surviving(self._runtime.table, thread.last_run_id) if thread.lineage and thread.last_run_id else None
        return run is not None and run.origin == "title"


EXPORTED: dict[str, Callable[[Contents, Any], Files]] = {
    Profile.tag: Contents.profile,
    ApiKey.tag: Contents.api_key,
    Producer.tag: Contents.producer,
    McpConnection.tag: Contents.connection,
    TopUp.tag: Contents.top_up,
    Bill.tag: Contents.bill,
    Memories.tag: Contents.memories,
    StoreItem.tag: Contents.store_item,
    File.tag: Contents.file,
    StoredAgent.tag: Contents.agent,
    AgentVersion.tag: Contents.agent_version,
    Assistant.tag: Contents.assistant,
    Schedule.tag: Contents.schedule,
    Actor.tag: Contents.actor,
    Delivery.tag: Contents.delivery,
    DeliveryEnvelope.tag: Contents.envelope,
    Refusal.tag: Contents.refusal,
    RefusedBody.tag: Contents.refused_body,
    Conversation.tag: Contents.conversation,
    Metadata.tag: Contents.metadata,
    Turn.tag: Contents.turn,
    QueuedTurn.tag: Contents.queued_turn,
    ParkedSteer.tag: Contents.parked_steer,
    Timer.tag: Contents.timer,
}

_LEFT_OUT_BECAUSE = {
    "It is a credential, or leads to one.": "Credential Token Ticket Connection OpenSocket SealedValue",
    "It is a run's working state, and the turn has what came of it.": """
        Run Entry Action Control PauseNotice Erasure TraceExport TenantRun SignInWait Task Underway
    """,
    "It only orders, finds, counts or guards other rows.": """
        Owned Child Lane Place Delay DeadTurn SteerReceipt Attachment FileUse ConversationLabel Casualty Notice Tally
        Creation Roster Allowance PastAllowance FormerBinding ActorAlias FormerKey StaleBody Export AccountFence
        Deletion Straggler Tombstone
    """,
    "It is a tenant's or the deployment's.": """
        Tenant Parked TenantMember DayTotals AuditEntry ClientIssuer Waiter LambdaQuota
    """,
}
LEFT_OUT = {tag for tags in _LEFT_OUT_BECAUSE.values() for tag in tags.split()}
