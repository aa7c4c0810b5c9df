"""pyproject.toml holds the version. Every other place that names it must agree."""

import re
import tomllib

from ruamel.yaml import YAML

from tests.releases.installed import RELEASES
from tests.support.installing import CHECKOUT

VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]


def test_the_chart_has_it():
    chart = YAML(typ="safe").load(CHECKOUT / "charts/onggi/Chart.yaml")
    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)


def test_every_example_of_an_images_tag_has_it():
    patterns = ("README.md", "docs/**/*.md", "deploy/*.Containerfile")
    tags = {
        (file.name, tag)
        for pattern in patterns
        for file in CHECKOUT.glob(pattern)
        for tag in re.findall(r"onggi-\$?\w+:(\d+\.\d+\.\d+)", file.read_text())
    }
    assert tags
    assert {(name, tag) for name, tag in tags if tag != VERSION} == set()


def test_the_changelog_opens_with_it_and_every_earlier_release_is_tested():
    top, *earlier = re.findall(r"^## (.*)", (CHECKOUT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert top == VERSION
    assert earlier[::-1] == [each for each in RELEASES if each != VERSION]
