"""A session's model hosts pass unlisted, for as long as some session names them."""


def test_a_model_host_closes_with_its_last_session(owner, workspace):
    def passing():
        reply = owner.http.get(f"/v1/workspaces/{workspace}/egress")
        return [rule["entry"] for rule in reply.json()["rules"] if rule["source"] == "model-host"]

    assert owner.start_session(workspace, "wide", modelHosts=["*.test"]).status_code == 400
    for name in ("one", "two"):
        owner.start_session(workspace, name, modelHosts=["Model.test"]).raise_for_status()
    for name in ("one", "two"):
        assert passing() == ["model.test:443"]
        owner.worker("DELETE", workspace, f"session/{name}").raise_for_status()
    assert passing() == []
