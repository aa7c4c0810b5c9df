"""What holds inside every sandbox, on either runtime."""

SANDBOX_HOME = "/home/sandbox"
SANDBOX_CODE = "/opt/onggi"
SANDBOX_PYTHON = f"{SANDBOX_CODE}/bin/python"
# But for PATH, which on Kubernetes is the image's.
SANDBOX_ENVIRONMENT = {
    "HOME": SANDBOX_HOME,
    "KIMCHI_SANDBOX": "1",
    "LANG": "C.UTF-8",
    "LOGNAME": "sandbox",
    "SHELL": "/bin/bash",
    "USER": "sandbox",
}
# A guest's ssh sends their name in this, as hex, since the gateway cannot see into the connection.
GUEST_VARIABLE = "ONGGI_GUEST"
