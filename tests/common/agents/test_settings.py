"""The settings and keys of Pi, Kimchi and KajiCode, and an agent that the user describes."""

import json

import pytest

from onggi.errors import UsageError
from onggi.state.config import load_config
from onggi_common.agents.interface import AgentError
from onggi_common.agents.registry import adapter, adapters
from tests.common.agents.agent_files import (
    DESCRIPTION,
    FOLDERS,
    away_fixture,  # noqa: F401
    home_fixture,  # noqa: F401
    place_in,
    save,
)


@pytest.mark.parametrize("name", ["pi", "kimchi", "kajicode"])
def test_no_key_or_command_travels_in_settings(name, home, away):
    url = "https://u:SECRET@llm.test/v1?key=SECRET"
    provider = {"baseUrl": url, "apiKey": "SECRET", "headers": {"x": "SECRET"}}
    for folder in (home.home / each for each in FOLDERS.values()):
        model = {"id": "m", "headers": {"x": "!echo SECRET"}}
        providers = {"mine": provider | {"models": [model], "modelOverrides": {"m": model}}}
        save(folder / "models.json", {"providers": providers | {"run": {"apiKey": "!SECRET"}}})
        risky = dict.fromkeys(["shellCommandPrefix", "httpProxy", "packages", "hooks"], "SECRET")
        save(folder / "settings.json", risky | {"defaultProvider": "mine", "theme": "dark"})
        for private in ("auth.json", "mcp.json", "trust.json", "skills/a/.env"):
            save(folder / private, {"env": "SECRET"})
        save(folder / "skills/a/SKILL.md", "a skill")
        (folder / "AGENTS.md").symlink_to(folder / "auth.json")
    save(home.home / ".config/kimchi/config.json", {"apiKey": "SECRET", "gitTokens": "SECRET"})
    profile = {"name": "mine", "baseURL": url, "apiKey": "SECRET", "authHeaderValue": "SECRET"}
    config = {"providers": [profile | {"customHeaders": {"x": "SECRET"}}], "mcp": {"a": "SECRET"}}
    save(home.home / ".config/kajicode/config.json", config | {"preferences": {"theme": "dark"}})

    agent = adapter(name)
    agent.seed(away, agent.settings(home))
    arrived = "".join(path.read_text() for path in away.home.rglob("*") if path.is_file())
    assert "SECRET" not in arrived
    assert all(word in arrived for word in ("MINE_API_KEY", "https://llm.test/v1", "dark"))
    assert ("a skill" in arrived) == ('"defaultProjectTrust": "always"' in arrived)
    access = agent.model_access(home)
    assert (access.url, access.variable) == ("https://llm.test/v1", "MINE_API_KEY")
    assert access.key == "SECRET"
    assert "SECRET" not in repr(access)


@pytest.mark.parametrize(
    ("written", "variable", "key"),
    [
        ("$GATEWAY", "GATEWAY", "from-env"),
        ("${GATEWAY}", "GATEWAY", "from-env"),
        ("$UNSET", "UNSET", None),
        ("!echo key", "MY_LLM_API_KEY", None),
        ("a//b", "MY_LLM_API_KEY", "a//b"),
    ],
)
def test_pis_key_is_found_without_running_anything(written, variable, key, tmp_path):
    home = place_in(tmp_path, GATEWAY="from-env")
    provider = f'{{"baseUrl": "https://llm.test", // mine\n"apiKey": "{written}",}}'
    save(home.home / ".pi/agent/models.json").write_text(
        f'\ufeff{{"providers": {{"my-llm": {provider}}}}}'
    )
    save(home.cwd / ".pi/settings.json", {"defaultProvider": "anthropic"})
    access = adapter("pi").model_access(home)
    assert (access.url, access.variable, access.key) == ("https://llm.test", variable, key)
    assert key or variable in access.advice


def test_a_subscriptions_tokens_are_never_offered_as_a_key(home):
    login = {"type": "oauth", "access": "SECRET", "refresh": "SECRET"}
    save(home.home / ".pi/agent/auth.json", {"anthropic": login})
    access = adapter("pi").model_access(home)
    assert (access.key, access.subscription) == (None, True)
    assert "ANTHROPIC_API_KEY" in access.advice


def test_kimchi_is_seeded_with_its_gateway_and_the_placeholder(home, tmp_path):
    kimchi, away = adapter("kimchi"), place_in(tmp_path / "sandbox", KIMCHI_API_KEY="placeholder")
    assert kimchi.model_access(home).url == "https://llm.kimchi.dev"
    save(home.home / ".config/kimchi/config.json", {"apiKey": "k", "llmEndpoint": "https://g.test"})
    access = kimchi.model_access(home)
    assert (access.url, access.variable, access.key) == ("https://g.test", "KIMCHI_API_KEY", "k")
    kimchi.seed(away, kimchi.settings(home))
    assert json.loads((away.home / ".config/kimchi/config.json").read_text()) == {
        "apiKey": "placeholder",
        "llmEndpoint": "https://g.test",
        "skillPaths": [],
        "migrationState": "done",
        "onboarding": {"hideSessionModeDialog": True},
    }


def configured(tmp_path, monkeypatch, name="scribe", **changes):
    monkeypatch.setenv("ONGGI_HOME", str(tmp_path))
    rows = [f"{key} = {json.dumps(value)}" for key, value in (DESCRIPTION | changes).items()]
    (tmp_path / "config.toml").write_text("\n".join([f"[agents.{name}]", *rows]))
    return load_config().agents


def test_an_agent_can_be_described_in_the_settings(tmp_path, monkeypatch):
    described = configured(tmp_path, monkeypatch, model_url="https://m.test", key_variable="KEY")
    agent = adapters(described)[-1]
    access = agent.model_access(place_in(tmp_path, KEY="k"))
    assert (agent.name, access.url, access.key) == ("scribe", "https://m.test", "k")
    with pytest.raises(AgentError, match="no agent named 'scribe'"):
        adapter("scribe")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"name": "pi"}, "an agent that Onggi knows"),
        ({"name": "Big"}, "small letters"),
        ({"command": "scribe"}, "a list of strings"),
        ({"resume": []}, "needs `resume`"),
        ({"colour": "red"}, "takes only command"),
        ({"conversations": "~/../{id}.jsonl"}, "must be like"),
        ({"conversations": "~/.scribe/{id}"}, "must be like"),
        ({"cwd_field": ""}, "or else give `cwd_field`"),
        ({"prompt": ["--say"]}, "`prompt` needs"),
        ({"key_variable": "KEY"}, "go together"),
    ],
)
def test_a_faulty_description_is_named(changes, cause, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=cause):
        configured(tmp_path, monkeypatch, **changes)


@pytest.mark.parametrize(
    ("config", "env", "url"),
    [
        ({"region": "eu"}, {}, "https://llm.eu.kimchi.dev"),
        ({"region": "us"}, {"KIMCHI_REGION": "eu"}, "https://llm.eu.kimchi.dev"),
        ({"region": "self-hosted", "selfHostedUrl": "https://k.test/"}, {}, "https://k.test/llm"),
        ({"region": "eu"}, {"KIMCHI_BASE_URL": "https://g.test"}, "https://g.test"),
    ],
)
def test_kimchis_key_goes_to_the_gateway_of_its_region(tmp_path, config, env, url):
    kimchi, home, away = adapter("kimchi"), place_in(tmp_path, **env), place_in(tmp_path / "away")
    save(home.home / ".config/kimchi/config.json", config | {"apiKey": "k"})
    save(away.home / ".config/kimchi/config.json", {"llmEndpoint": "https://earlier.test"})
    kimchi.seed(away, kimchi.settings(home))
    assert kimchi.model_access(home).url == kimchi.model_access(away).url == url


@pytest.mark.parametrize("region", ["self-hosted", "moon"])
def test_a_kimchi_region_with_no_known_gateway_is_refused(home, region):
    save(home.home / ".config/kimchi/config.json", {"apiKey": "k", "region": region})
    with pytest.raises(AgentError, match="kimchi login"):
        adapter("kimchi").model_access(home)
