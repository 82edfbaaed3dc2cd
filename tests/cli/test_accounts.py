"""The commands for tenants and exports, and so the client's calls that they make."""

import json
import secrets
import zipfile

import pytest

from tests.support.command_line import turnlane


@pytest.mark.parametrize("prefix", ["tenant-", "https://id.example/realms/"])
def test_a_tenant_is_suspended_resumed_and_deleted(world, prefix):
    tenant, admin = prefix + secrets.token_hex(4), world.admin
    user = world.user(tenant=tenant)
    assert "suspended" in turnlane("tenants", "suspend", tenant, user=admin).stdout
    assert tenant in turnlane("tenants", "list", user=admin).stdout
    assert "suspended" in turnlane("chat", "--agent", "assistant", "Hi.", user=user, code=4).stderr
    assert json.loads(turnlane("tenants", "resume", tenant, "--json", user=admin).stdout)["status"] == "active"
    turnlane("tenants", "delete", tenant, user=admin, code=2)
    assert user.get("/api/user")
    turnlane("tenants", "delete", tenant, "--yes", user=admin)
    world.stack.idle()
    assert "complete" in turnlane("tenants", "show", tenant, user=admin).stdout


def test_an_export_is_saved_in_a_new_private_file_and_a_failure_leaves_none(user, tmp_path):
    path = tmp_path / "data.zip"
    turnlane("export", path, "--id", "exp_unknown", user=user, code=1)
    assert not path.exists()
    assert "Saved 2 files" in turnlane("export", path, user=user).stdout
    assert "exists" in turnlane("export", path, user=user, code=2).stderr
    with zipfile.ZipFile(path) as saved:
        assert user.name.encode() in saved.read("account.json") and path.stat().st_mode & 0o777 == 0o600
