"""The operator's settings, read from ONGGI_* variables. docs/server.md describes each."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from onggi_controller.errors import SetupError
from onggi_schema import images
from onggi_schema.api.secrets import secret_host
from onggi_schema.egress_rules import parse_rule
from onggi_schema.quantities import to_bytes
from onggi_schema.templates.template import Resources, Template
from onggi_schema.templates.template_file import TemplateError, load_template

KIMCHI_MODEL_HOST = "llm.kimchi.dev"
DAY_SECONDS = 86400


def _split(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()


def _internal_entry(entry: str) -> str:
    try:
        return str(ipaddress.ip_network(entry, strict=False))
    except ValueError:
        rule = parse_rule(entry)
    if rule.port or rule.wildcard:
        raise ValueError(f"{entry} is neither a CIDR nor a plain host name")
    return entry


def _template_at(path: str) -> Template:
    try:
        return load_template(Path(path)).template
    except TemplateError as error:
        raise ValueError(str(error)) from None


def _without_login(value: str) -> str:
    if re.search(r"://[^/\s]*@", value):
        raise ValueError("a mirror's address must hold no credentials, as sandboxes see it")
    return value


def _postgresql(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("postgresql://", "postgres://")):
        raise ValueError("it must start with postgresql://; leave it unset for SQLite")
    return SecretStr(url.get_secret_value().strip())


def _package(entry: str) -> str:
    if entry == "none":
        return ""
    try:
        Template.model_validate({"dependencies": [entry]})
    except ValidationError:
        raise ValueError("it must be `none`, or like an entry of `dependencies`") from None
    return entry


def _storage(place: str) -> str:
    if not re.match(r"none\Z|/|s3://[a-z0-9][a-z0-9.-]+(/|\Z)", place):
        raise ValueError("it must be a folder's absolute path, s3://BUCKET/PREFIX or `none`")
    return place


def _default_image(image: str) -> str:
    is_name = re.fullmatch(images.PATTERN, image) and not re.search(r"\.(tar|tgz)\b[^/]*$", image)
    if not (is_name or image.startswith("/")):
        raise ValueError("it must be an image's name, or the absolute path of a tar archive")
    return image


def _image_prefix(entry: str) -> str:
    name = f"{entry}/name"
    if not (re.fullmatch(images.PATTERN, name) and images.registry_of(name)):
        raise ValueError(f"{entry} is not like registry.example.com or registry.example.com/team")
    return entry


def _image_source(entry: str) -> str:
    return entry if entry in ("*", "default", "none") else _image_prefix(entry)


def _private_url(url: str) -> str:
    parts = urlsplit(url)
    if not parts.hostname or parts.port == 0 or parts.username or parts.query or parts.fragment:
        raise ValueError("it must be an address like https://example.com")
    if not is_private_url(url):
        raise ValueError("it must start with https://, unless its host is loopback")
    return url


def is_private_url(url: str) -> bool:
    """Whether what is sent there is hidden from the network."""
    parts = urlsplit(url)
    on_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return parts.scheme == "https" or (parts.scheme == "http" and on_loopback)


def _origin(url: str) -> str:
    """Normalises the URL to the form of a browser's Origin header."""
    parts = urlsplit(_private_url(url.strip().lower()))
    if parts.path.strip("/"):
        raise ValueError("it must have no path")
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"


def _matching(pattern: str, example: str) -> AfterValidator:
    def check(entry: str) -> str:
        if not re.fullmatch(pattern, entry):
            raise ValueError(f"{entry} is not like {example}")
        return entry

    return AfterValidator(check)


def _split_at_commas(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


class WarmShape(Resources):
    count: Annotated[int, Field(ge=0, le=1000)]


File = Annotated[FilePath, AfterValidator(Path.absolute)]
Days = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Bytes = Annotated[int, BeforeValidator(lambda text: 0 if text == "0" else to_bytes(text))]
Email = Annotated[str, _matching(r"[^@*]+@[^@*]+", "ada@example.com")]
EmailDomain = Annotated[str, _matching(r"[a-z0-9][a-z0-9.-]*", "example.com")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ONGGI_", env_ignore_empty=True, validate_default=False
    )

    egress_internal: Annotated[
        list[Annotated[str, AfterValidator(_internal_entry)]], NoDecode, BeforeValidator(_split)
    ] = Field(default_factory=list)
    egress_grants: bool = True
    defaults: Annotated[Template, NoDecode, BeforeValidator(_template_at)] = Template()
    disk_reserve: Bytes = 2**30
    start_timeout: Annotated[float, Field(gt=0)] = 300
    install_timeout: Annotated[float, Field(gt=0)] = 900
    idle_timeout: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 3600
    archive_after_days: Days | None = None
    delete_after_days: Days | None = None
    trash_days: Annotated[float, Field(ge=0, le=3650)] = 7
    snapshot_storage: Annotated[str, AfterValidator(_storage)] | None = None
    snapshot_max_size: Annotated[Bytes, Field(gt=0, le=2**40)] = 100 * 2**30
    mirrors: dict[str, Annotated[str, AfterValidator(_without_login)]] = Field(default_factory=dict)
    default_image: Annotated[str, AfterValidator(_default_image)] | None = None
    image_registries: Annotated[
        list[Annotated[str, AfterValidator(_image_source)]], NoDecode, BeforeValidator(_split)
    ] = Field(default_factory=lambda: ["default"])
    image_logins: dict[Annotated[str, AfterValidator(_image_prefix)], SecretStr] = Field(
        default_factory=dict
    )
    image_max_size: Annotated[Bytes, Field(gt=0)] = 10 * 2**30
    warm_pool: list[WarmShape] = Field(default_factory=list)
    runtime: str = "local"  # `runtimes.registry` checks the name
    database_url: Annotated[SecretStr, AfterValidator(_postgresql)] | None = None
    secret_file: File | None = None
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    log_format: Literal["text", "json"] = "text"
    domain: Annotated[str, Field(pattern=r"^[a-z0-9.-]+$")] | None = None
    tls_cert: File | None = None
    tls_key: File | None = None
    behind_tls_proxy: bool = False
    public_url: Annotated[str, AfterValidator(_origin)] | None = None
    oidc_issuer: Annotated[str, AfterValidator(_private_url)] | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = "openid email profile"
    oidc_allowed_emails: Annotated[list[Email], NoDecode, BeforeValidator(_split)] = Field(
        default_factory=list
    )
    oidc_allowed_domains: Annotated[list[EmailDomain], NoDecode, BeforeValidator(_split)] = Field(
        default_factory=list
    )
    oidc_allowed_groups: Annotated[list[str], NoDecode, BeforeValidator(_split_at_commas)] = Field(
        default_factory=list
    )
    oidc_groups_claim: str = "groups"
    oidc_organization: Annotated[str, _matching(r"\w[\w.@-]{0,63}", "acme")] = "default"
    oidc_key_days: Days = 30
    model_host: Annotated[str, AfterValidator(secret_host)] = KIMCHI_MODEL_HOST
    kimchi_package: Annotated[str, AfterValidator(_package)] = "github:getkimchi/kimchi"
    proxy: SecretStr | None = None
    no_proxy: str = ""
    company_ca: File | None = None


def read_settings() -> Settings:
    try:
        settings = Settings()
    except SettingsError as error:
        raise SetupError(f"{error}: it must be JSON") from None
    except ValidationError as error:
        problems = (
            f"ONGGI_{str(each['loc'][0]).upper()}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()
        )
        raise SetupError("\n".join(problems)) from None
    if settings.tls_key and not settings.tls_cert:
        raise SetupError("ONGGI_TLS_KEY needs ONGGI_TLS_CERT")
    if settings.oidc_issuer and not (settings.oidc_client_id and settings.public_url):
        raise SetupError("ONGGI_OIDC_ISSUER needs ONGGI_OIDC_CLIENT_ID and ONGGI_PUBLIC_URL")
    return settings
