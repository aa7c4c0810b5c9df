"""Agents' keys and logins in a tree: a project's own, and the user's, as in a dotfiles folder."""

import os
import re
from pathlib import Path

from onggi_common.agents.interface import Place

_IN_PROJECTS = (
    *(".kimchi/config.json", ".kimchi/auth.json", ".kimchi/mcp.json", ".kimchi/mcp-oauth/"),
    *(".pi/**auth.json", ".codex/auth.json", ".opencode/auth.json"),
    *(".claude/.credentials.json", ".claude/settings.local.json", ".claude.json"),
    *(".kajicode/config.json", ".kajicode/credentials.*", ".kajicode/*.secret"),
    *(".kajicode/*oauth-tokens.json", ".kajicode/envfile"),
)
# A variable that moves the folder, its place under the home, a subfolder, and the files in that.
_IN_HOMES = (
    ("PI_CODING_AGENT_DIR", ".pi/agent", "", "auth.json models.json"),
    ("CLAUDE_CONFIG_DIR", ".claude", "", ".credentials.json .claude.json"),
    ("CODEX_HOME", ".codex", "", "auth.json"),
    ("", ".config", "kimchi", "config.json"),
    ("", ".config", "kimchi/harness", "auth.json models.json mcp.json mcp-oauth/"),
    ("XDG_DATA_HOME", ".local/share", "opencode", "*auth.json"),
    ("XDG_CONFIG_HOME", ".config", "kajicode", "config.json credentials.* *.secret *tokens.json"),
)


def agent_credentials(root: Path) -> list[str]:
    """As exclude patterns. `root` is a real path."""
    place, patterns = Place(Path.home(), root, os.environ), list(_IN_PROJECTS)
    for variable, default, inner, names in _IN_HOMES:
        for base in (place.folder(variable, default), place.home / default):
            if (folder := Path(os.path.realpath(base / inner))).is_relative_to(root):
                parts = [re.sub(r"[\\*?[]", r"\\\g<0>", p) for p in folder.relative_to(root).parts]
                patterns += ("/".join(["", *parts, name]) for name in names.split())
    return patterns
