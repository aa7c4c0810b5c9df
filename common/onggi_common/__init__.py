"""Only what two programs both run, a named subpackage each."""
