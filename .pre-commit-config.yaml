# The hook uses the checkout's own tools, at the versions in constraints.txt.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy, import-linter and shellcheck
        entry: scripts/lint
        language: system
        pass_filenames: false
        always_run: true
