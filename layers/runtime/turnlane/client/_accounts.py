"""Tenants, and exports of the caller's own data."""

import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from turnlane.client._api import segment
from turnlane.client._documents import Export, Tenant
from turnlane.client._errors import BadInput, ClientError
from turnlane.client._resources import PAGE, Resource

TENANTS, EXPORTS = "/api/admin/tenants", "/api/user/export"


class Tenants(Resource):
    """For admins. Only one who has no tenant can change one, and a repeat changes nothing."""

    def list(self) -> Iterator[Tenant]:
        """Those that are not active or, for a tenant's admin, their own."""
        return map(Tenant, self._api.pages(TENANTS, "tenants", limit=PAGE))

    def get(self, tenant: str) -> Tenant:
        return Tenant(self._api.get(_tenant_path(tenant)))

    def suspend(self, tenant: str) -> Tenant:
        return Tenant(self._api.post(f"{_tenant_path(tenant)}/suspend", repeatable=True))

    def resume(self, tenant: str) -> Tenant:
        return Tenant(self._api.post(f"{_tenant_path(tenant)}/resume", repeatable=True))

    def delete(self, tenant: str) -> Tenant:
        """It goes on in the background, and `get` gives its progress."""
        self._api.delete(_tenant_path(tenant), repeatable=True)
        return self.get(tenant)


def _tenant_path(tenant: str) -> str:
    """An identity provider may put slashes in an id. The stack would drop one at its end, and so find another."""
    *steps, last = tenant.split("/")
    return f"{TENANTS}/" + "%2F".join([*(step and segment(step) for step in steps), segment(last)])


class Exports(Resource):
    def start(self) -> str:
        """The id of an export of all that is yours."""
        return str(self._api.post(EXPORTS, repeatable=True, key=uuid.uuid4().hex)["id"])

    def get(self, export_id: str) -> Export:
        return Export(self._api.get(f"{EXPORTS}/{segment(export_id)}"))

    def save(
        self, path: str | os.PathLike[str], export_id: str | None = None, *, timeout: float | None = None
    ) -> Export:
        """Wait for that export, or for a new one, and write its zip to a new file that only you can read."""
        try:
            file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise BadInput(f"{path} cannot be written: {error.strerror}.") from error
        try:
            with file:
                export = self._finished(export_id or self.start(), timeout)
                file.writelines(self._api.download(export.raw["url"]))
        except BaseException:
            Path(path).unlink()
            raise
        return export

    def _finished(self, export_id: str, timeout: float | None) -> Export:
        def look() -> Export | None:
            return None if (found := self.get(export_id)).status == "running" else found

        if (export := self._api.poll(look, timeout, f"the export {export_id}")).status != "complete":
            raise ClientError(f"The export {export_id} failed. The stack's log says why.")
        return export
