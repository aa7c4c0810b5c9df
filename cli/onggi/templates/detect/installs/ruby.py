"""Proposes Ruby, the Gemfile's hosts, and `bundle install`."""

import re
from pathlib import Path

from onggi.templates.detect import versions
from onggi.templates.detect.findings import LOCK_BYTES, Findings
from onggi.templates.detect.installs.ecosystem import Ecosystem, tool_in_range

_SOURCE = re.compile(r"""\b(?:source|git)[ (:=>]{1,6}["'](https?://[^\s"'#]{1,512})["']""")
_RUBY = re.compile(r"""^ruby[ (]{1,4}((?:["'][\d <>=~.!]{1,20}["'](?:, ?)?){1,4})""", re.M)
_LOCKED_RUBY = re.compile(r"^RUBY VERSION\n {1,8}ruby (\d{1,2}\.\d{1,2})", re.M)
_BUNDLED_WITH = re.compile(r"^BUNDLED WITH\n {1,8}(\d[\w.]{0,20})$", re.M)
_PLATFORM = re.compile(r"^  (?:ruby|\w{1,20}-linux(?:-gnu)?)$", re.M)


def _propose(found: Findings, folder: Path) -> None:
    gemfile, lock = folder / "Gemfile", found.first(folder, "Gemfile.lock")
    text = re.sub(r"(?m)^[ \t]*#.*", "", found.text(gemfile))
    for url in _SOURCE.findall(text):
        found.host(url, found.name(gemfile))
    locked = found.text(lock, LOCK_BYTES) if lock else ""
    wanted = re.sub("[\"']", "", stated[1]).strip(", ") if (stated := _RUBY.search(text)) else ""
    used = "".join(_LOCKED_RUBY.findall(locked)[:1])
    tool_in_range(found, "ruby", wanted, versions.ruby_range(wanted), gemfile, used)

    command = "bundle install"
    if lock and _PLATFORM.search(locked):
        command = f"BUNDLE_FROZEN=true {command}"
    elif lock:
        found.remark(f"{found.name(lock)} has no Linux platform, so Bundler will add one to it.")
    found.step(lock or gemfile, command)
    # Bundler gets this version from the Gemfile's own source, which `gem install` would not use.
    if lock and (bundler := _BUNDLED_WITH.search(locked)):
        found.remark(f"Bundler switches itself to {bundler[1]}, which {found.name(lock)} names.")


BUNDLER = Ecosystem(("Gemfile",), ("Gemfile.lock",), _propose)
