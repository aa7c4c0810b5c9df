"""Keeps pytest-timeout's limit in force until a test's teardown has ended.

That plugin strikes once, and not at all after a failure. A clean-up that then waits for the very
process that hung would hold up the whole run, which prints its failures only at the end.
"""

import signal

import pytest
import pytest_timeout


@pytest.hookimpl(wrapper=True)
def pytest_timeout_set_timer(settings):
    result = yield
    if settings.method == "signal":
        signal.setitimer(signal.ITIMER_REAL, settings.timeout, settings.timeout)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_exception_interact(node):
    yield
    settings = pytest_timeout.get_env_settings(node.config)
    if isinstance(node, pytest.Item) and settings.timeout and not node.config.option.usepdb:
        node.config.hook.pytest_timeout_set_timer(item=node, settings=settings)
