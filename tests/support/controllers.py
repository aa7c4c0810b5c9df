"""A look at a laptop's own controller from the outside."""

import json
import os
import select
import signal


def controller_record(laptop):
    return json.loads((laptop.state / "controller.json").read_text())


def controller_url(laptop):
    laptop.run("remote-sessions")
    return f"http://127.0.0.1:{controller_record(laptop)['port']}"


def kill_controller(laptop):
    process = os.pidfd_open(controller_record(laptop)["pid"])
    signal.pidfd_send_signal(process, signal.SIGKILL)
    select.select([process], [], [])
    os.close(process)


def new_key(laptop, user, *options):
    return laptop.json("admin", "key", "create", user, *options)
