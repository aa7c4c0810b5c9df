"""Which content counts as a credential."""

import json
import random
import string

import pytest

from onggi.credentials.secret_values import Suspicion, secrets_in
from tests.support.credentials import made_up, private_key, token


def values(text, suspicion=Suspicion.TEXT):
    return {each.value.decode() for each in secrets_in(text.encode(), suspicion)}


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("connect({})", token()),
        ("id {} here", "AKIA" + made_up(16, string.ascii_uppercase)),
        ("use {}.", "sk-ant-api03-" + made_up(95)),
        ("https://api.test/?k={}&b=1", "AIza" + made_up(35)),
        ("apiKey: '{}',", made_up(32, "0123456789abcdef")),
        ("export AWS_SECRET_ACCESS_KEY={}", "/" + made_up(39)),
        ('DB_PASSWORD = "{}"', made_up(6) + "!"),
        ("postgres://app:{}@db.test/app", made_up(11) + "4"),
        ("<password>{}</password>", made_up(24)),
        ('api_key: str | None = "{}"', made_up()),
        ('const apiKey: string = "{}";', made_up()),
        ("define('DB_PASSWORD', '{}');", made_up()),
        ('<add key="ClearTextPassword" value="{}" />', made_up()),
        ("- name: DB_PASSWORD\n  value: {}", made_up()),
        ("get(url, auth=('admin', '{}'))", made_up(24)),
        ('HTTPBasicAuth(user, "{}")', made_up(24)),
        ("deploy --password {} --yes", made_up(7) + "!"),
        ("deploy --api-key '{}'", made_up()),
        ("FROM a\nENV API_TOKEN {}\n", made_up()),
        ("set -gx DB_PASSWORD {}", made_up(7) + "4"),
        ("aws configure set aws_secret_access_key {}", made_up(40)),
        ("curl -u user:{} https://a.test", made_up(7) + "4"),
        ('curl -X POST \\\n  --user "user:{}" https://a.test', made_up()),
        ("mysql -u root -p{} app", made_up(7) + "4"),
        ("docker login -u me -p {} a.test", made_up()),
        ("#HttpOnly_.a.test\tTRUE\t/\tTRUE\t0\tsid\t{}\n", made_up()),
    ],
    ids=range(26),
)
def test_the_value_itself_is_found(template, value):
    assert values(template.format(value)) == {value}


@pytest.mark.parametrize(
    "text",
    [
        "token = tokenizer.next_token_of_utf8_base64()",
        'password = request.form["password"]',
        "OPENAI_API_KEY=your-key-goes-here-1234",
        "postgres://user:password@localhost/db",
        "GITHUB_TOKEN=${{ secrets.GITHUB_TOKEN }}",
        f'cache_key = "{made_up()}"; public_key = "{made_up()}"; token_sha256 = "{made_up()}"',
        "ghp_" + "x" * 36,
        'names = ["API_KEY", "OAUTH2_CLIENT_ID"]; token: Token = next_token2',
        'deploy --password "$PASSWORD" --token $1; ansible-playbook --ask-vault-pass site2.yml',
        "Give --password or --token first. docker login --password-stdin registry2.test",
        "curl -u user:password a.test; docker run -u app1:app123 --secret id=npm2,src=.npmrc",
        "ENV TOKEN_FILE /run/token1\nENV KEYBOARD_LAYOUT us104\nauth=('user', 'password')",
        "# Netscape HTTP Cookie File\na.test\tFALSE\t/\tFALSE\t0\tlang\ten\n",
    ],
    ids=range(13),
)
def test_talk_of_secrets_is_none(text):
    assert values(text, Suspicion.SETTINGS) == set()


def test_a_private_key_is_one_however_it_is_stored():
    key = private_key()
    numbered = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(key.splitlines()))
    for content in (
        json.dumps({"k": key}).encode(),
        numbered.encode(),
        key.encode("utf-16"),
        private_key(encoding="DER"),
        private_key("TraditionalOpenSSL", "DER"),
        json.dumps({"kty": "EC", "d": made_up(43)}).encode(),
    ):
        assert {each.kind for each in secrets_in(content, Suspicion.TEXT)} == {"a private key"}
    assert key.splitlines()[1] in values(numbered) & values(json.dumps({"k": key}))


def test_hardly_a_random_key_is_taken_for_a_word():
    alphabets = ("0123456789abcdef", string.ascii_letters + string.digits + "+/")
    keys = [made_up(32, alphabet) for alphabet in alphabets for _ in range(1000)]
    assert sum(not values(f'api_key = "{key}"') for key in keys) <= 4


def test_whatever_is_found_is_part_of_the_content():
    chance, key = random.Random(0), private_key()
    pieces = [
        key,
        key[:60],
        token(),
        *"=:'\"\\\n @é",
        "://",
        "password",
        "LS0tLS1CRUdJTi",
        "A" * 70,
    ]
    for _ in range(500):
        content = "".join(chance.choices(pieces, k=12)).encode()
        for each in secrets_in(content, chance.choice(list(Suspicion))):
            assert each.lead + each.value in content
