"""Paths and variables that are the same inside every sandbox, on either runtime."""

SANDBOX_HOME = "/home/sandbox"
SANDBOX_CODE = "/opt/onggi"
SANDBOX_PYTHON = f"{SANDBOX_CODE}/bin/python"
# The system that our own programs run on, read-only: the host's, or that of Onggi's image. It is
# there whenever a workspace has a system of its own, which may lack or lose what they need.
BASE_SYSTEM = "/.onggi/base"
BASE_PROGRAMS = "/.onggi/bin"
# The workspace's own system, with nothing mounted in it, while it is in use and while it is not.
OWN_SYSTEM, SYSTEM_SET_ASIDE = "/.onggi/system", "/.onggi/set-aside"
# This file stands in the place of a system that was set aside, and could not even be mounted.
UNMOUNTED = ".onggi-unmounted"
# A system that was unpacked in the home, and waits there for the runtime to adopt it.
ARRIVED_SYSTEM = ".onggi-system.arrived"
NETWORK_FILES = ("hostname", "hosts", "resolv.conf")  # The runtime mounts these in any /etc.
# A pod cannot mount a root. It mounts these from its volume, and any others that its image has.
POD_SYSTEM_FOLDERS = ("etc", "opt", "usr", "var")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# PATH is not here, because on Kubernetes it comes from the image.
SANDBOX_ENVIRONMENT = {
    "HOME": SANDBOX_HOME,
    "KIMCHI_SANDBOX": "1",
    "LANG": "C.UTF-8",
    "LOGNAME": "sandbox",
    "SHELL": "/bin/bash",
    "USER": "sandbox",
}
# A guest's ssh sends their name in this variable, as hex, since the gateway cannot read SSH
# traffic.
GUEST_VARIABLE = "ONGGI_GUEST"
