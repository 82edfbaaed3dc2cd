"""A built-in agent's pause as an interrupt, and the answer to one. Approvals are as agent-chat-ui draws them."""

from typing import Any, Literal

from turnlane.api.langgraph.wire import Body
from turnlane.domain.base import Json, present
from turnlane.domain.documents import validating
from turnlane.domain.errors import Conflict, Invalid
from turnlane.domain.run.graph_legs import INTERRUPT_ID
from turnlane.domain.run.pauses import Answer, Decider, Decision, paused_calls
from turnlane.domain.run.records import Paused
from turnlane.runs.log import RunLog
from turnlane.schemas.actions import ActionRequest

DRAWN = ("approve", "edit", "reject")


class EditedAction(Body):
    name: str
    args: Json


class Review(Body):
    type: Literal["approve", "edit", "reject", "respond"]
    message: str | None = None
    edited_action: EditedAction | None = None

    def decision(self, asked: ActionRequest) -> Decision:
        if self.edited_action and self.edited_action.name != asked["name"]:
            raise Invalid("INVALID_EDIT", "An edit can change a call's arguments, but not its tool.")
        return Decision(
            tool_call_id=asked["tool_call_id"],
            decision=self.type,
            edited_arguments=self.edited_action.args if self.edited_action else None,
            response_text=self.message if self.type == "respond" else None,
            reason=None if self.type == "respond" else self.message,
        )


class Reviews(Body):
    decisions: list[Review]


def interrupt_of(log: RunLog, pause: Paused, decider: Decider) -> Json:
    """Any other pause than an approval has the payload of its pending action as its value."""
    if not (calls := paused_calls(pause, log.runtime.config).values()):
        return {"id": _interrupt_id(pause), "value": pause.payload}
    requests, reviews = [], []
    for call in calls:
        name, allowed = call.request["name"], call.decisions_for(decider, log.run.principal)
        requests.append(present(name=name, args=call.request["arguments"], description=call.request.get("description")))
        reviews.append({"action_name": name, "allowed_decisions": [each for each in DRAWN if each in allowed]})
    return {"id": _interrupt_id(pause), "value": {"action_requests": requests, "review_configs": reviews}}


def answer_to(pause: Paused, resume: Any) -> Answer:
    """`resume` is the answer itself, or a map to it from the interrupt's id."""
    if isinstance(resume, dict) and resume and all(map(INTERRUPT_ID.fullmatch, resume)):
        if resume.keys() != {_interrupt_id(pause)}:
            raise Conflict("STALE_ACTION", "That is not the interrupt that the run is waiting at.")
        resume = resume[_interrupt_id(pause)]
    with validating("`command.resume`", "INVALID_ANSWER"):
        if pause.payload["type"] != "tool_approval":
            return Answer(answers=resume) if isinstance(resume, dict) else Answer(answer=resume)
        reviews, asked = Reviews.model_validate(resume).decisions, pause.payload["action_requests"]
    if len(reviews) != len(asked):
        raise Invalid("INVALID_DECISIONS", f"Give one decision for each of the {len(asked)} calls, in their order.")
    return Answer(decisions=[review.decision(call) for review, call in zip(reviews, asked, strict=True)])


def _interrupt_id(pause: Paused) -> str:
    return pause.action_id.rpartition(".")[2]
