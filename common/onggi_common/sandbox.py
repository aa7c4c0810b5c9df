"""Where things are inside every sandbox, on either runtime."""

SANDBOX_HOME = "/home/sandbox"
SANDBOX_CODE = "/opt/onggi"
SANDBOX_PYTHON = f"{SANDBOX_CODE}/bin/python"
