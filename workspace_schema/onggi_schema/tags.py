"""Tags of workspaces and runs. People write one as `key:value`, and usage is totalled by them."""

from collections.abc import Iterable, Mapping

MAX_TAGS = 10
MAX_LENGTH = 64


def parse_tag(text: str) -> tuple[str, str]:
    """Splits a tag at its first colon. Like every function here, it raises ValueError."""
    key, colon, value = (part.strip() for part in text.partition(":"))
    if not colon:
        raise ValueError(f"{text[:140]!r} is not a tag; write it as key:value")
    check_tags({key: value})
    return key, value


def parse_tags(options: Iterable[str], environment: str = "") -> dict[str, str]:
    """Merges KIMCHI_TAGS (`a:b,c:d`) with the `--tag` options. A key's last value wins."""
    try:
        tags = dict(parse_tag(each) for each in environment.split(",") if each.strip())
    except ValueError as error:
        raise ValueError(f"KIMCHI_TAGS: {error}") from None
    return check_tags(tags | dict(map(parse_tag, options)))


def check_tags(tags: Mapping[str, str]) -> dict[str, str]:
    if len(tags) > MAX_TAGS:
        raise ValueError(f"there are {len(tags)} tags, and the limit is {MAX_TAGS}")
    for key, value in tags.items():
        for side, text in (("key", key), ("value", value)):
            if not (0 < len(text) <= MAX_LENGTH and text.isprintable() and text == text.strip()):
                raise ValueError(
                    f"a tag's {side} has 1 to {MAX_LENGTH} printable characters and no space at "
                    f"either end, unlike {text[:80]!r}"
                )
        if ":" in key:
            raise ValueError(f"a tag's key cannot hold a colon, as {key!r} does")
    return dict(tags)
