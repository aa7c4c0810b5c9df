import pytest

from onggi_schema.images import registry_of, repository_of

DIGEST = "@sha256:" + "0" * 64


@pytest.mark.parametrize(
    ("image", "registry", "repository"),
    [
        ("python", None, "python"),
        ("python:3.12", None, "python"),
        ("team/dev:3", None, "team/dev"),
        ("a_b.test/dev", "a_b.test", "a_b.test/dev"),
        ("localhost/dev", "localhost", "localhost/dev"),
        ("hub:5000/dev", "hub:5000", "hub:5000/dev"),
        (f"a.test/team/dev:3{DIGEST}", "a.test", "a.test/team/dev"),
    ],
)
def test_a_name_has_a_registry_and_a_repository(image, registry, repository):
    assert (registry_of(image), repository_of(image)) == (registry, repository)
