"""Paths and variables that are the same inside every sandbox, on either runtime."""

SANDBOX_HOME = "/home/sandbox"
SANDBOX_CODE = "/opt/onggi"
SANDBOX_PYTHON = f"{SANDBOX_CODE}/bin/python"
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
