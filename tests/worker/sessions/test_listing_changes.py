"""When a viewer is told that the listing has changed."""

import pytest

from tests.support.waiting import eventually
from tests.worker.keeper_harness import Watcher


class Viewer(Watcher):
    typed = 0

    def told(self):
        """Whether news has come since the last question. It overtakes output, so an echo tells."""
        self.typed += 1
        self.send(b"mark%d.\r" % self.typed)
        news = False
        while not self.screen or f"mark{self.typed}." not in self.screen.text():
            self.step()
            news |= self.last_message == {"type": "changed"}
        self.last_message = None
        return news


@pytest.fixture
def attach(sandbox):
    def attach(**options):
        viewer = sandbox.open("attach", Viewer, name="shown", paced=True, **options)
        viewer.result()
        return viewer

    for name in ("shown", "other"):
        sandbox.create(name, "cat > /dev/null")
    yield attach
    for each in sandbox.call("sessions")["sessions"]:
        sandbox.call("delete_session", name=each["name"])


def test_another_sessions_output_is_news_once_for_each_listing(sandbox, attach):
    viewer, other = attach(news=True), sandbox.attach("other")
    assert viewer.told()
    for turn in range(2):
        sandbox.call("sessions")
        assert not viewer.told()  # nor is its own echo
        for word, is_news in ((f"first{turn}", True), (f"second{turn}", False)):
            other.send(word.encode())
            other.until(word)
            assert viewer.told() == is_news
    sandbox.call("sessions")
    other.send(b"\x04\x04")
    eventually(lambda: not sandbox.status("other")["alive"])
    assert viewer.told()


def test_a_change_to_the_store_is_always_news_to_those_who_asked(sandbox, attach):
    viewer, unasked = attach(news=True), attach()
    unasked.typed = 100
    assert viewer.told()
    sandbox.create("third", "sleep 600")
    assert viewer.told()
    sandbox.call("announce")
    assert (viewer.told(), unasked.told()) == (True, False)
