"""Drafts a template for a project with the given files."""

from onggi.templates.detect.draft import draft
from onggi.templates.detect.project import examine_project
from onggi.templates.policy import DENY_ALL
from tests.support.repositories import write_files


def drafted(project, files, default=DENY_ALL, **options):
    write_files(project, files)
    return draft(examine_project(project, **options), default)


def allowed(result):
    return result.spec.get("egressPolicy", {}).get("allowed", [])
