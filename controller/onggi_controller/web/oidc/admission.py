"""Decides who may sign in, and under what name. If no rule is set, nobody may."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from onggi_controller.settings import Settings

_GOOGLE = "accounts.google.com"


def is_allowed(claims: Mapping[str, Any], settings: Settings) -> bool:
    groups = claims.get(settings.oidc_groups_claim)
    groups = groups if isinstance(groups, list) else [groups]
    email = verified_email(claims)
    return (
        email in settings.oidc_allowed_emails
        or _is_in_allowed_domain(email, claims, settings)
        or any(each in groups for each in settings.oidc_allowed_groups)
    )


def _is_in_allowed_domain(email: str, claims: Mapping[str, Any], settings: Settings) -> bool:
    domain, allowed = email.partition("@")[2], settings.oidc_allowed_domains
    if urlsplit(settings.oidc_issuer or "").hostname != _GOOGLE or domain == "gmail.com":
        return domain in allowed
    # Anyone who once received mail at a domain can keep a personal Google account with that
    # address. Only `hd` says that the domain's own organization manages the account.
    return domain in allowed and str(claims.get("hd")).lower() in allowed


def verified_email(claims: Mapping[str, Any]) -> str:
    """Returns "" if there is none. It must be ASCII, since the Kelvin sign lower-cases to `k`."""
    email, verified = claims.get("email"), claims.get("email_verified")
    plain = isinstance(email, str) and re.fullmatch(r"[!-?A-~]+@[A-Za-z0-9.-]+", email)
    return str(email).lower() if plain and (verified is True or verified == "true") else ""


def user_name(claims: Mapping[str, Any]) -> str:
    """Teammates share by name, so a name that a user chose must not look like anyone else's."""
    if email := verified_email(claims):
        return re.sub(r"^\W|[^\w.@+-]", "_", email)[:120]
    chosen = str(claims.get("preferred_username") or claims["sub"])
    return "oidc-" + re.sub(r"[^A-Za-z0-9_.+-]", "_", chosen)[:100]
