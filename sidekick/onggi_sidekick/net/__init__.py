"""Work on sockets: resolving, dialling, relaying, explaining refusals and tracking open calls."""
