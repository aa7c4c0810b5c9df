"""Runs, tags and usage through a real controller and sandbox."""

import uuid

from tests.support.waiting import eventually


def test_a_run_is_cancelled_resumed_totalled_and_outlives_its_workspace(owner, laptop):
    def ask(method, path, **options):
        return owner.http.request(method, f"/v1/{path}", **options).raise_for_status()

    def passing():
        rules = ask("GET", f"workspaces/{workspace}/egress").json()["rules"]
        return [rule["entry"] for rule in rules if rule["source"] == "model-host"]

    def outputs():
        events = ask("GET", f"{run}/events", params={"wait": 1}).json()["events"]
        return "".join(each["text"] for each in events if each["type"] == "output")

    workspace, run = str(uuid.uuid4()), f"runs/{uuid.uuid4()}"
    ask("PUT", f"workspaces/{workspace}", json={"name": "tagged", "tags": {"team": "old"}})
    retagged = ask("PATCH", f"workspaces/{workspace}", json={"tags": {"team": "a"}})
    assert retagged.json()["tags"] == {"team": "a"}
    script = 'echo "$ONGGI_PROMPT" > note; cat note; [ "$ONGGI_PROMPT" = finish ] || exec sleep 600'
    body = {"workspace": workspace, "cwd": "/home/sandbox", "prompt": "", "tags": {"job": "1"}}
    ask("PUT", first := f"runs/{uuid.uuid4()}", json=body | {"command": ["git", "init", "app"]})
    eventually(lambda: ask("GET", first).json()["status"] == "complete")

    body |= {"cwd": "/home/sandbox/app", "prompt": "hang", "command": ["sh", "-c", script]}
    ask("PUT", run, json=body | {"modelHosts": ["model.test"], "tags": {"job": "2"}})
    eventually(lambda: "hang" in outputs())
    assert (passing(), "+hang" in ask("GET", f"{run}/patch").text) == (["model.test:443"], True)
    assert (ask("POST", f"{run[:14]}:cancel").json()["status"], passing()) == ("cancelled", [])
    ask("POST", f"{run}:resume", json={"prompt": "finish"})
    eventually(lambda: ask("GET", run).json()["status"] == "complete")

    ask("DELETE", f"workspaces/{workspace}")
    assert (outputs(), "+finish" in ask("GET", f"{run}/patch").text) == ("hang\nfinish\n", True)
    page = ask("GET", "runs", params={"page.limit": 1}).json()
    older = ask("GET", "runs", params={"page.cursor": page["nextPageCursor"]}).json()
    assert [f"runs/{each['id']}" for each in page["items"] + older["items"]] == [run, first]
    assert ask("GET", "runs", params={"tag": "job:1"}).json()["items"] == older["items"]
    assert owner.http.get("/v1/runs", params={"tag": "job"}).status_code == 400
    totals = ask("GET", "usage", params={"by": "tag"}).json()["items"]
    assert [(each["key"], each["runs"], each["sandboxHours"] > 0) for each in totals] == [
        ("job:1", 1, False),
        ("job:2", 1, False),
        ("team:a", 2, True),
    ]
    everyone = laptop.json("admin", "usage", "--since", "2020-01-01")
    assert [(each["user"], each["runs"]) for each in everyone] == [("owner", 2)]
