"""Proposes Rust, and fetching a Cargo project's crates."""

import shlex
from pathlib import Path

from onggi.templates.detect.findings import Findings, is_valid
from onggi.templates.detect.installs.ecosystem import Ecosystem
from onggi.templates.detect.tool_versions import rust_channel


def _propose(found: Findings, folder: Path) -> None:
    manifest, lock = folder / "Cargo.toml", found.first(folder, "Cargo.lock")
    # `rust-version` is only the oldest that works, and a project's tests often need a newer one.
    found.tool("rust", "latest", found.name(manifest))
    channel, path = rust_channel(found, folder) or rust_channel(found, found.root) or ("", manifest)
    if channel.startswith(("nightly", "beta")) and is_valid(env={"RUSTUP_TOOLCHAIN": channel}):
        # mise sets this variable to its own toolchain, which would override the project's file.
        found.variable("RUSTUP_TOOLCHAIN", [channel], found.name(path))
        found.step(path, f"rustup toolchain install {shlex.quote(channel)}")
    found.step(lock or manifest, "cargo fetch --locked" if lock else "cargo fetch")


def _gathers(found: Findings, folder: Path) -> bool:
    return "workspace" in found.toml(folder / "Cargo.toml")


CARGO = Ecosystem(("Cargo.toml",), ("Cargo.lock",), _propose, _gathers)
