"""A body that is put together from kept pieces has the bytes, and so the stored hash, of one written whole."""

import json
import random

from pydantic_core import to_json

from turnlane.agent.providers.bodies import WireMessage, bytes_of, hash_of
from turnlane.domain.base import digest

SCALARS = [None, True, 0, -7, 2**70, 1.0, 1e-7, 1e22, "", "%b", 'é"\\\n\x7f', "\u2028😀"]
NAMES = ["role", "Role", "é", "", 'a"b', "input", "messages", "z"]


def value(rng, depth):
    if not depth or rng.random() < 0.4:
        return rng.choice(SCALARS)
    return mapping(rng, depth - 1) if rng.random() < 0.5 else [value(rng, depth - 1) for _ in range(rng.randrange(3))]


def mapping(rng, depth):
    return {name: value(rng, depth) for name in rng.sample(NAMES, rng.randrange(5))}


def test_a_growing_body_is_sent_and_hashed_as_if_it_were_written_whole():
    rng = random.Random(1)
    for _ in range(50):
        messages = []
        for _ in range(6):
            body = mapping(rng, 2) | {rng.choice(NAMES): [*messages]}
            plain = json.loads(json.dumps(body))
            assert (bytes_of(body), hash_of(body)) == (to_json(plain), digest(plain)[:32])
            messages.append(rng.choice([WireMessage, WireMessage, dict])(mapping(rng, 2)))


def test_a_changed_copy_of_a_message_does_not_keep_its_json():
    message = WireMessage(role="system")
    assert bytes_of({"input": [message]}) == b'{"input":[{"role":"system"}]}'
    assert (
        bytes_of({"input": [message, message | {"role": "user"}]}) == b'{"input":[{"role":"system"},{"role":"user"}]}'
    )
