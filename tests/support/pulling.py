"""Pulls and syncs between the two ends of `tests.support.trees`."""

import os

import onggi.transfer.pull.undo
from onggi.transfer.baseline.record import Baseline
from onggi.transfer.pull import operation
from onggi.transfer.sync.operation import Request, sync
from tests.support.trees import WORKSPACE, snapshot


def pull(ends):
    (baseline,) = Baseline.all_of(WORKSPACE)
    return operation.pull(ends.ssh, baseline)


def undo(ends):
    return onggi.transfer.pull.undo.undo(ends.local)


def sync_tree(ends, *, up, **options):
    both = (f"{ends.local}/", f"{ends.remote}/")
    return sync(ends.ssh, WORKSPACE, Request(up, *(both if up else both[::-1]), **options))


def picture(ends):
    """The laptop's files with their modes, index, refs and HEAD."""
    files = {
        name: (content, os.lstat(ends.local / name).st_mode)
        for name, content in snapshot(ends.local).items()
        if ".git" not in name.split("/")
    }
    views = """
        git ls-files --stage -v; git for-each-ref | grep -v refs/onggi/kept/undone- || true
        cat .git/HEAD; ls .git/MERGE* || true
    """
    return files, (ends.local / ".git").exists() and ends.here(views)
