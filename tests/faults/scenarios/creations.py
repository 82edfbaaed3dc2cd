"""What is made once for each `Idempotency-Key`."""

from tests.faults.play import scenario

ONCE = {"Idempotency-Key": "once"}


@scenario({"permissions": {"create_agents": ["user"]}})
def agent_created_once(play):
    body = {"name": "Helper", "provider": "main", "model": "test"}
    first, again = (play.user.ok("POST", "/api/agents", body, headers=ONCE)["id"] for _ in range(2))
    play.expect(runs=0)

    @play.finally_
    def there_is_one_agent():
        listed = play.user.get("/api/agents")["data"]
        assert [agent["id"] for agent in listed if agent["name"] == "Helper"] == [first] == [again]
