"""The workspace template: its fields, its file, and its JSON Schema."""
