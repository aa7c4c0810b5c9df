"""The client of the HTTP API, with one method for each thing that a server can do.

It keeps no record on this machine. The use cases in `onggi.workspaces` do that around its calls.
"""

import json
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from onggi.api.models import (
    Quota,
    Secret,
    Session,
    Share,
    Snapshot,
    Startup,
    TrashedWorkspace,
    Usage,
    Workspace,
)
from onggi.connection.access import Access
from onggi.connection.transport import Transport
from onggi.errors import ApiError, OnggiError, StartError, UsageError
from onggi.state.servers import Server, configured_server, saved_server
from onggi.ui.reporter import warn

if TYPE_CHECKING:
    from onggi.api.runs import Runs
    from onggi.api.snapshots import Snapshots

_POLL = {"wait": 2}
_CLONE_SECONDS = 3700
_QUICK_SECONDS, _WAKE_SECONDS = 10, 600
_PROTOCOL = "/ai-optimizer/v1beta"


class Client:
    def __init__(
        self, server: Server | None = None, *, stay_down: bool = False, saved: str | None = None
    ) -> None:
        """With no `server`, it uses the configured one, or else the embedded controller.

        With `stay_down`, no call starts an embedded controller that `onggi down` stopped.
        `saved` names a server as `onggi login` does, and the environment then has no say.
        """
        server = (server or configured_server()) if saved is None else saved_server(saved)
        self.address = server.url if server else "embedded"  # in the form that `saved` takes
        self.transport = Transport(server, stay_down=stay_down, own_key=bool(saved))
        self._request = self.transport.request
        self._introduced: set[str] = set()  # The workspaces that know the user's name for git.

    @property
    def embedded(self) -> bool:
        return self.transport.embedded

    @property
    def server_name(self) -> str:
        return "this machine" if self.embedded else self.transport.address

    @cached_property
    def runs(self) -> "Runs":
        from onggi.api.runs import Runs

        return Runs(self.transport)

    @cached_property
    def snapshots(self) -> "Snapshots":
        from onggi.api.snapshots import Snapshots

        return Snapshots(self.transport)

    def close(self) -> None:
        self.transport.close()

    def whoami(self) -> dict[str, str]:
        return dict(self._request("GET", "/v1/me"))

    def quota(self) -> Quota:
        path = f"{_PROTOCOL}/organizations/{self._organization_id}/quotas:usage"
        reply = self._request("GET", path, timeout=_QUICK_SECONDS)
        return Quota(Usage.from_reply(reply["userUsage"]), Usage.from_reply(reply["orgUsage"]))

    def workspaces(self, *, quick: bool = False) -> list[Workspace]:
        """`quick` is for polling: among many running workspaces, sessions' states may lag."""
        options: dict[str, Any] = {"timeout": _QUICK_SECONDS} if quick else {}
        found, cursor = [], ""
        while True:
            params = {"page.cursor": cursor, "quick": quick}
            page = self._request("GET", "/v1/workspaces", params=params, **options)
            found += [Workspace.from_reply(each) for each in page["items"]]
            if not (cursor := page["nextPageCursor"]):
                return found

    def find(self, reference: str) -> Workspace:
        """`reference` is an id, a name or the start of an id."""
        reply = self._request("GET", "/v1/workspaces:find", params={"ref": reference})
        return Workspace.from_reply(reply)

    def get(self, workspace_id: str) -> Workspace:
        return self._workspace("GET", workspace_id)

    def workspace_now(self, workspace_id: str) -> Workspace:
        """Like `get`, but asks the sandbox now for `held_awake_by`, which is otherwise cached."""
        return self._workspace("GET", workspace_id, params={"now": True})

    def create(
        self,
        name: str,
        *,
        spec: dict[str, Any] | None = None,
        template_name: str | None = None,
        directory: str | None = None,
        workspace_id: str | None = None,
        agent_dependencies: Sequence[str] = (),
        tags: Mapping[str, str] | None = None,
    ) -> Workspace:
        """Starts making a workspace. The name gets a number if it is taken."""
        body = {"name": name, "spec": spec, "templateName": template_name, "directory": directory}
        wanted = body | {"agentDependencies": list(agent_dependencies)} | _tagged(tags)
        return self._workspace("PUT", workspace_id or str(uuid.uuid4()), json=wanted)

    def fork(self, workspace_id: str, name: str, source: Workspace | Snapshot) -> Workspace:
        """Starts making a copy of a workspace or a snapshot on this server."""
        kind = "fromSnapshot" if isinstance(source, Snapshot) else "fromWorkspace"
        return self._workspace("PUT", workspace_id, json={"name": name, kind: source.id})

    def wake(
        self, workspace_id: str, report: Callable[[str], None] | None = None, *, wait: bool = True
    ) -> Workspace:
        """Waits until the workspace is ready. `report` is called with each new reason to wait."""
        params, said = _POLL if wait else {}, ""
        workspace = self._workspace("POST", f"{workspace_id}:wake", params=params)
        if report and workspace.ended_processes:
            report(workspace.stop_notice())
        if not wait:
            return workspace
        while workspace.status == "starting":
            if report and workspace.message not in ("", said):
                report(said := workspace.message)
            workspace = self._workspace("GET", workspace_id, params=_POLL)
        if workspace.status != "ready":
            outcome = "failed to start" if workspace.status == "failed" else workspace.status
            raise StartError(f"workspace {workspace.name} {outcome}: {workspace.message}")
        return workspace

    def hibernate(
        self, workspace_id: str, *, archive: bool = False, wait: bool = True
    ) -> Workspace:
        """Stops it, whatever runs in it. With `archive`, a snapshot replaces its volume."""
        path, verb = f"/v1/workspaces/{workspace_id}", "archive" if archive else "hibernate"
        reply = self._request("POST", f"{path}:{verb}", params=_POLL if wait else {})
        while wait and not reply["settled"]:
            reply = self._request("GET", path, params=_POLL)
        workspace = Workspace.from_reply(reply)
        if wait and not (workspace.status == "archived" if archive else workspace.asleep):
            cause = "it was woken again" if workspace.status == "ready" else workspace.message
            raise OnggiError(f"workspace {workspace.name} was not {verb}d: {cause}")
        return workspace

    def change(
        self,
        workspace_id: str,
        *,
        name: str | None = None,
        directory: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> Workspace:
        body = {"name": name, "directory": directory} | _tagged(tags)
        return self._workspace("PATCH", workspace_id, json=body)

    def delete(
        self,
        workspace_id: str,
        *,
        purge: bool = False,
        only_unused: bool = False,
        disposable: bool = False,
    ) -> TrashedWorkspace | None:
        """Moves it to the trash. Gives None if it goes for good, as with `purge`.

        `only_unused` purges it unless anything has run in it. `disposable` is for a program that
        has saved its work: the trash holds fewer such workspaces.
        """
        params = {"purge": purge, "onlyUnused": only_unused, "disposable": disposable}
        reply = self._request("DELETE", f"/v1/workspaces/{workspace_id}", params=params)
        trashed = not (purge or only_unused) and reply["trashed"]
        return TrashedWorkspace.from_reply(trashed) if trashed else None

    def wait_until_gone(self, workspace_id: str) -> None:
        try:
            while True:
                self._request("GET", f"/v1/workspaces/{workspace_id}", params=_POLL)
        except ApiError as error:
            if error.status != 404:
                raise

    def trashed(self) -> list[TrashedWorkspace]:
        """The newest comes first."""
        items = self._request("GET", "/v1/trash")["items"]
        return [TrashedWorkspace.from_reply(each) for each in items]

    def trash_days(self) -> float:
        """Gives how long the server would keep a workspace that was deleted now."""
        return float(self._request("GET", "/v1/trash")["days"])

    def purged_among(self, workspace_ids: Sequence[str]) -> set[str]:
        reply = self._request("POST", "/v1/trash:findPurged", json={"ids": workspace_ids})
        # A server is believed only about the workspaces that it was asked about.
        return set(workspace_ids).intersection(reply["ids"])

    def restore(self, workspace_id: str) -> Workspace:
        """Takes it out of the trash, hibernated. The name gets a number if it is taken."""
        return self._workspace("POST", f"{workspace_id}:restore")

    def shares(self, workspace_id: str) -> list[Share]:
        reply = self._request("GET", f"/v1/workspaces/{workspace_id}/shares")
        return [Share.from_reply(each) for each in reply["items"]]

    def share(self, workspace_id: str, user: str, *, read_only: bool) -> None:
        self._request("PUT", _share_path(workspace_id, user), json={"readOnly": read_only})

    def unshare(self, workspace_id: str, user: str) -> None:
        self._request("DELETE", _share_path(workspace_id, user))

    def transfer(self, workspace_id: str, user: str) -> None:
        self._request("POST", f"/v1/workspaces/{workspace_id}:transfer", json={"user": user})

    def host_key(self, workspace_id: str, *, present: bool = False) -> str:
        """Gives the SSH host key. `present` wakes the workspace and installs the key there."""
        path = f"/v1/workspaces/{workspace_id}/host-key"
        reply = (
            self._request("POST", path, timeout=_WAKE_SECONDS)
            if present
            else self._request("GET", path)
        )
        return str(reply["publicKey"])

    def egress(self, workspace_id: str) -> dict[str, Any]:
        """Gives the policy in force, and where each of its `rules` came from."""
        return dict(self._egress("GET", workspace_id))

    def allow_egress(self, workspace_id: str, entry: str) -> str:
        """Returns once the grant is in force. Gives the reason if it lets nothing through."""
        return str(self._egress("POST", workspace_id, "/grants", json={"entry": entry})["warning"])

    def revoke_egress(self, workspace_id: str, entry: str) -> None:
        self._egress("DELETE", workspace_id, "/grants", params={"entry": entry})

    def refuse_egress(self, workspace_id: str, entry: str) -> None:
        """Refuses a connection that is waiting for the owner's answer."""
        self._egress("POST", workspace_id, "/refusals", json={"entry": entry})

    def egress_log(self, workspace_id: str, limit: int = 1000) -> list[dict[str, Any]]:
        return self.egress_log_after(workspace_id, 0, limit)[0]

    def egress_log_after(
        self, workspace_id: str, cursor: int, limit: int = 5000
    ) -> tuple[list[dict[str, Any]], int]:
        """Gives the newest decisions since `cursor`, which starts at 0, and the next cursor."""
        page = self._egress("GET", workspace_id, "/log", params={"limit": limit, "after": cursor})
        return page["entries"], page["cursor"]

    def secrets(self) -> list[Secret]:
        return [Secret.from_reply(each) for each in self._request("GET", "/v1/secrets")["items"]]

    def set_secret(
        self,
        name: str,
        value: str,
        hosts: Sequence[str],
        *,
        workspace_id: str | None = None,
        kind: str = "plain",
        user: str | None = None,
        in_environment: bool = True,
    ) -> Secret:
        """Adds or rotates a secret. Without `workspace_id` it is user-wide: see `allow_secret`."""
        body = {"value": value, "hosts": list(hosts), "kind": kind, "user": user}
        json_body = body | {"inEnvironment": in_environment}
        params = {"workspace": workspace_id} if workspace_id else {}
        reply = self._request("PUT", _secret_path(name), json=json_body, params=params)
        return Secret.from_reply(reply)

    def delete_secret(self, name: str, *, workspace_id: str | None = None) -> None:
        params = {"workspace": workspace_id} if workspace_id else {}
        self._request("DELETE", _secret_path(name), params=params)

    def allow_secret(self, secret: Secret, workspace_id: str) -> None:
        """Lets a workspace use a user-wide secret."""
        path = f"{_secret_path(secret.name)}/workspaces/{workspace_id}"
        self._request("PUT", path, json={"hosts": secret.hosts})

    def withhold_secret(self, name: str, workspace_id: str) -> None:
        self._request("DELETE", f"{_secret_path(name)}/workspaces/{workspace_id}")

    def default_policy(self) -> dict[str, Any]:
        """Gives the `egressPolicy` that a workspace gets if its template has none."""
        return dict(self._request("GET", "/v1/default-policy"))

    def image_refusal(self, image: str) -> str:
        """Says why the server would not take the image, or gives "". It does not fetch it."""
        return str(self._request("GET", "/v1/image-refusal", params={"image": image})["reason"])

    def access(self, workspace_id: str) -> Access:
        """Gives a fresh token for the workspace's own routes and sockets."""
        path = f"{_PROTOCOL}/workspace-tokens:exchange"
        reply = self._request("POST", path, json={"workspaceId": workspace_id}, reads_only=True)
        if reply.get("wantsAuthor") and workspace_id not in self._introduced:
            self.send_git_author(workspace_id)
        url = f"{self.transport.url}/w/{workspace_id}"
        return Access(
            workspace_id, url, reply["token"], self.transport.unix_socket, reply.get("guest", "")
        )

    def send_git_author(self, workspace_id: str) -> None:
        """Tells a workspace that has had no tree from the user what git calls them.

        A failure must not shut the user out, as they may have come to clear a full disk.
        """
        from onggi.git.queries import author

        try:
            if any(found := author(Path())):
                self.set_git_author(workspace_id, *found)
        except OnggiError as error:
            warn(f"your commits there may not carry your name: {error}")

    def set_git_author(self, workspace_id: str, name: str | None, email: str | None) -> None:
        self._introduced.add(workspace_id)
        body = {"user": {"name": name, "email": email}}
        self._in_workspace("PUT", workspace_id, "gitidentity", json=body)

    def clone(self, workspace_id: str, cwd: str, repository: str, branch: str | None) -> None:
        """Clones the repository to `cwd` in the workspace."""
        body = {"cwd": cwd, "details": {"git": {"repo": repository, "branch": branch}}}
        self._in_workspace("POST", workspace_id, "clone", json=body, timeout=_CLONE_SECONDS)

    def start_up(
        self,
        workspace_id: str,
        cwd: str | None = None,
        beside: str = "",
        size: tuple[int, int] = (80, 24),
    ) -> None:
        """Begins the template's start-up in `cwd`, or tries again the parts that have failed."""
        body = {"cwd": cwd, "beside": beside, "cols": size[0], "rows": size[1]}
        path = f"/v1/workspaces/{workspace_id}/startup"
        self._request("POST", path, json=body, timeout=_WAKE_SECONDS)

    def startup(self, workspace_id: str, wait: float = 0, seen: str = "") -> Startup:
        """Waits up to `wait` seconds for a message other than `seen`. It wakes the workspace."""
        path, params = f"/v1/workspaces/{workspace_id}/startup", {"wait": wait, "seen": seen}
        return Startup.from_reply(self._request("GET", path, params=params, timeout=_WAKE_SECONDS))

    def start_session(
        self,
        workspace_id: str,
        name: str,
        *,
        cwd: str,
        command: Sequence[str] = (),
        agent: str | None = None,
        model_hosts: Sequence[str] = (),
        size: tuple[int, int] = (80, 24),
        agent_mode: str = "PTY",
        yolo: bool = False,
    ) -> Session:
        """Runs `command`, or a shell, in a new session."""
        request = {
            "agentMode": agent_mode,
            "yolo": yolo,
            "cwd": cwd,
            "command": list(command) or None,
            "agent": agent,
            "modelHosts": list(model_hosts),
            "cols": size[0],
            "rows": size[1],
        }
        form = {"request": (None, json.dumps(request), "application/json")}
        reply = self._in_workspace(
            "POST", workspace_id, f"session/{name}", files=form, timeout=_CLONE_SECONDS
        )
        return Session.from_reply(reply)

    def delete_session(self, workspace_id: str, name: str) -> None:
        self._in_workspace("DELETE", workspace_id, f"session/{name}")

    @cached_property
    def _organization_id(self) -> str:
        path = f"{_PROTOCOL}/workspace-tokens:verifyKey"
        return str(self._request("POST", path, timeout=_QUICK_SECONDS)["organizationId"])

    def _workspace(self, method: str, suffix: str, **options: Any) -> Workspace:
        return Workspace.from_reply(self._request(method, f"/v1/workspaces/{suffix}", **options))

    def _egress(self, method: str, workspace_id: str, route: str = "", **options: Any) -> Any:
        return self._request(method, f"/v1/workspaces/{workspace_id}/egress{route}", **options)

    def _in_workspace(self, method: str, workspace_id: str, route: str, **options: Any) -> Any:
        token = self.access(workspace_id).token
        return self._request(method, f"/w/{workspace_id}/api/{route}", token=token, **options)


def _tagged(tags: Mapping[str, str] | None) -> dict[str, Any]:
    return {} if tags is None else {"tags": dict(tags)}


def _share_path(workspace_id: str, user: str) -> str:
    # Even when quoted, `..` would be resolved, and a revocation would delete the workspace.
    if not user.strip(".") or "/" in user:
        raise UsageError(f"{user!r} is not a user's name")
    return f"/v1/workspaces/{workspace_id}/shares/{quote(user, safe='')}"


def _secret_path(name: str) -> str:
    # A mistaken NAME=VALUE must not get into a URL, which proxies log, so it is refused here.
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]*", name):
        raise UsageError("a secret's name has letters, digits and _; its value comes on stdin")
    return f"/v1/secrets/{name}"
