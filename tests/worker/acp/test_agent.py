"""What is said of an agent's end."""

import asyncio
from asyncio.subprocess import PIPE

import pytest

from onggi_worker.acp.agent import Agent


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo why >&2; exit 3", "3: why"),
        ("exec sleep 600 >&-", "137: it closed its output"),
    ],
)
def test_an_exit_that_is_noticed_late_keeps_its_cause(script, words):
    async def run():
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), PIPE)
        process = await asyncio.create_subprocess_shell(script, start_new_session=True, **pipes)
        wait = process.wait

        async def wait_late():
            return await asyncio.sleep(0.7, await wait())

        process.wait = wait_late
        return await Agent(process).run(on_line=None)

    assert asyncio.run(run()) == f"the agent ended with status {words}"
