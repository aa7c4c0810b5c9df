"""A project's kimchi_workspace.yaml: loading it, editing it and guarding its egress policy."""
