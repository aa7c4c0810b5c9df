"""The controller serves the API, checks access, and makes the runtime match the store."""
