"""The tables. A change needs a migration. Times are Unix seconds."""
