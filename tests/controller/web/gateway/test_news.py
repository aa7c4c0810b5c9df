"""What changes only in the store still reaches a viewer that does not poll."""

import json


def test_a_viewer_is_told_once_the_listing_has_the_change(owner):
    workspace = owner.create()
    path = f"/v1/workspaces/{workspace}"
    owner.start_session(workspace, "shown", command=["cat"]).raise_for_status()
    owner.start_session(workspace, "ended", command=["true"]).raise_for_status()
    with owner.socket(workspace, "v1/terminal/ended") as ended:
        while '"exit"' not in str(ended.recv(60)):
            pass

    with owner.socket(workspace, "v1/terminal/shown?paced=true&news=true") as viewer:

        def listing_after_news():
            while viewer.recv(60) != json.dumps({"type": "changed"}):
                pass
            listed = owner.http.get(path).json()
            return listed["name"], [each["name"] for each in listed["sessions"]]

        assert listing_after_news() == ("made", ["shown", "ended"])
        owner.worker("DELETE", workspace, "session/ended").raise_for_status()
        assert listing_after_news() == ("made", ["shown"])
        owner.http.patch(path, json={"name": "ours"}).raise_for_status()
        assert listing_after_news() == ("ours", ["shown"])
        owner.upsert(workspace, description="stock").raise_for_status()
        assert listing_after_news() == ("stock", ["shown"])
