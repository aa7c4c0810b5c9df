"""The files in /etc that set up a sandbox's shells, on either runtime."""

from pathlib import Path


def shell_file(name: str) -> str:
    return (Path(__file__).with_name("etc") / name).read_text()
