"""Which connections wait for the owner, and what ends the wait. Nothing here is dialled."""

import asyncio
from ipaddress import ip_address

import pytest

from onggi_schema.egress_rules import parse_rule
from onggi_sidekick.capture import questions
from onggi_sidekick.capture.questions import Questions
from onggi_sidekick.control.question_calls import find_obstacle
from onggi_sidekick.policy.rules import parse_policy
from tests.sidekick.rig import settings


class Scene:
    """Stands where the stored policy does, with a clock that the test moves."""

    def __init__(self):
        self.now, self.listeners = 1000.0, []
        self.questions = Questions(self, lambda: self.now)
        self.grant()

    def grant(self, *grants):
        given = settings(["listed.test"], ["denied.test"]) | {"grants": [*grants]}
        self.current = parse_policy(given)
        for listener in self.listeners:
            listener()

    async def connect(self, host, port=443):
        task = asyncio.create_task(self.questions.hold(host, port))
        await asyncio.sleep(0)
        return task

    def asked(self):
        return [each["entry"] for each in self.questions.pending()]


def attached(test):
    async def run():
        scene = Scene()
        with scene.questions.watched():
            await test(scene)

    def wrapper():
        asyncio.run(run())

    return wrapper


def test_nothing_waits_unless_the_owner_is_attached():
    async def scenario():
        scene = Scene()
        assert (await scene.connect("a.test")).done()
        with scene.questions.watched():
            with scene.questions.watched():
                held = await scene.connect("a.test")
            assert scene.asked() == ["a.test:443"]
        assert (await held, scene.asked()) == (False, [])

    asyncio.run(scenario())


@attached
async def test_only_what_is_merely_not_listed_is_asked_about(scene):
    addresses = map(ip_address, ("10.0.0.1", "198.18.0.9"))
    for host in ("listed.test", "denied.test", "-ungrantable.test", *addresses):
        assert (await scene.connect(host)).done()
    for host in ("93.184.216.34", "2606:4700::1"):
        await scene.connect(ip_address(host), 22)
    assert scene.asked() == ["93.184.216.34/32:22", "2606:4700::1/128:22"]


@attached
async def test_a_grant_releases_all_that_wait_for_it_and_no_others(scene):
    held = [await scene.connect(host) for host in ("a.test", "a.test", "b.test")]
    assert scene.asked() == ["a.test:443", "b.test:443"]
    scene.grant("a.test:443")
    assert await asyncio.gather(*held[:2]) == [False, False]
    assert (scene.asked(), held[2].done()) == (["b.test:443"], False)


@attached
async def test_a_program_cannot_withdraw_a_question(scene):
    (await scene.connect("good.test")).cancel()
    await scene.connect("evil.test")
    assert scene.asked() == ["good.test:443", "evil.test:443"]


@attached
async def test_a_refused_host_is_not_asked_about_again_for_a_while(scene):
    held = await scene.connect("a.test")
    scene.questions.decline("a.test:443")
    assert await held is True
    assert (await scene.connect("a.test", 80)).result() is True
    scene.grant("a.test:22")
    assert (await scene.connect("a.test", 22)).result() is False
    scene.now += questions.QUIET_AFTER_REFUSAL
    await scene.connect("a.test")
    assert scene.asked() == ["a.test:443"]


@attached
async def test_a_flood_of_attempts_makes_no_flood_of_questions(scene):
    async def flood(name):
        return [await scene.connect(f"{name}{n}.test") for n in range(500)]

    assert sum(not each.done() for each in await flood("a")) == questions.MAX_QUESTIONS
    same = [await scene.connect("a0.test") for _ in range(500)]
    assert sum(not each.done() for each in same) == questions.MAX_HELD - questions.MAX_QUESTIONS
    for entry in scene.asked():
        scene.questions.decline(entry)
    await flood("b")
    assert scene.asked() == []
    scene.now += questions.RATE_SECONDS
    await flood("c")
    assert len(scene.asked()) == questions.MAX_QUESTIONS


@attached
async def test_an_owner_who_keeps_saying_yes_keeps_being_asked(scene):
    for number in range(3 * questions.MAX_QUESTIONS):
        held = await scene.connect(f"h{number}.test")
        assert scene.asked() == [f"h{number}.test:443"]
        scene.grant(*scene.asked())
        await held


@attached
async def test_an_unanswered_question_ends_and_rests(scene):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(questions, "HOLD_SECONDS", 0)
        assert await (await scene.connect("a.test")) is False
    assert (await scene.connect("a.test")).done()
    scene.now += questions.QUIET_AFTER_SILENCE
    assert not (await scene.connect("a.test")).done()


@pytest.mark.parametrize(
    ("entry", "obstacle"),
    [
        ("10.9.0.0/16", "internal-address"),
        ("10.0.0.0/8", None),
        ("0.0.0.0/0", None),
        ("8.8.8.8:53", "denied-address"),
        ("8.8.8.8", None),
        ("localhost", "internal-address"),
        ("*.a.test", None),
    ],
)
def test_a_grant_that_opens_nothing_is_told_from_one_that_opens_a_part(entry, obstacle):
    policy = parse_policy(settings(denied=["8.8.8.8:53"], internal=["10.1.0.0/16"]))
    assert asyncio.run(find_obstacle(policy, parse_rule(entry))) == obstacle
