"""A look at a laptop's own controller from the outside."""

import json
import os
import select

from tests.support import pidfds


def controller_record(laptop):
    return json.loads((laptop.state / "controller.json").read_text())


def controller_url(laptop):
    laptop.run("remote-sessions")
    return f"http://127.0.0.1:{controller_record(laptop)['port']}"


def kill_controller(laptop):
    process = pidfds.open_process(controller_record(laptop)["pid"])
    pidfds.kill(process)
    select.select([process], [], [])
    os.close(process)


def new_key(laptop, user, *options):
    return laptop.json("admin", "key", "create", user, *options)
