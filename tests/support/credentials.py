"""Credentials that are made up as a test runs, so that the repository holds none."""

import base64
import json
import random
import string

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

_chance = random.Random(0)


def made_up(length=32, alphabet=string.ascii_letters + string.digits):
    return "".join(_chance.choices(alphabet, k=length))


def token():
    return "ghp_" + made_up(36)


def private_key(layout="PKCS8", encoding="PEM"):
    key = ec.derive_private_key(_chance.getrandbits(250), ec.SECP256R1())
    how = getattr(serialization.Encoding, encoding), getattr(serialization.PrivateFormat, layout)
    content = key.private_bytes(*how, serialization.NoEncryption())
    return content.decode() if encoding == "PEM" else content


def certificate():
    return f"-----BEGIN CERTIFICATE-----\n{made_up(64)}\n-----END CERTIFICATE-----\n"


def credential_files():
    """What lies untracked in people's projects, by path."""
    encoded_key = base64.b64encode(private_key().encode()).decode()
    account = {"type": "service_account", "private_key": private_key()}
    return {
        "id_rsa": private_key("OpenSSH"),
        "deploy": private_key("OpenSSH"),
        "certs/server.pem": certificate() + private_key("TraditionalOpenSSL"),
        "notes.txt": f"The key for staging:\n\n{private_key()}",
        ".npmrc": f"//packages.test/:_authToken={made_up(36)}\n",
        ".netrc": "machine git.test login me password tulip\n",
        ".pypirc": "[internal]\nusername = me\npassword = tulip\n",
        "infra/terraform.tfvars": 'db = "tulip"\n',
        "infra/terraform.tfstate": "{}",
        "project-4f2a.json": json.dumps(account),
        "kubeconfig": f"users:\n- user:\n    token: {made_up()}\n",
        "cluster.yaml": f"users:\n- user:\n    client-key-data: {encoded_key}\n",
        ".aws/credentials": f"[default]\naws_secret_access_key = {made_up(40)}\n",
        ".git-credentials": "https://me:tulip@git.test\n",
        ".docker/config.json": json.dumps({"auths": {"images.test": {"auth": made_up(24)}}}),
        "prod.env": "MODE=live\n",
        ".env-prod": "MODE=live\n",
        "config/database.yml": f"production:\n  password: {made_up(9)}7\n",
        "config/master.key": made_up(32, "0123456789abcdef"),
        "scripts/release.sh": f"curl -H 'Authorization: Bearer {made_up()}' https://api.test\n",
        "scratch.py": f"client = Client({token()!r})\n",
        "try.ipynb": json.dumps({"source": [f'api_key = "{made_up()}"\n']}),
        "log.jsonl": json.dumps({"output": f"Your token is\n{token()}"}),
        "k8s/secret.yaml": "kind: Secret\ndata:\n  password: dHVsaXA=\n",
        "api-token": made_up() + "\n",
    }


def ordinary_files():
    """What looks like those, and holds no secret."""
    return {
        "certs/ca.pem": certificate(),
        "id_rsa.pub": f"ssh-ed25519 {made_up(68)} me@laptop\n",
        "web/.npmrc": "save-exact=true\n//packages.test/:_authToken=${NPM_TOKEN}\n",
        ".env.example": "API_KEY=\nDB_PASSWORD=changeme\nPORT=3000\n",
        "compose.yml": "environment:\n  POSTGRES_PASSWORD: postgres\n",
        "package-lock.json": json.dumps({"integrity": f"sha512-{made_up(86)}=="}),
        "credentials.py": 'token = read_token(path)\nHEAD = "-----BEGIN PRIVATE KEY-----"\n',
    }
