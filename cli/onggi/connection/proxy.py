"""Chooses the proxy and the trusted certificates for an https:// server.

The API client and the WebSockets both ask here, because their libraries read NO_PROXY differently.
"""

import os
import ssl
import urllib.request
from urllib.parse import urlsplit

import httpx

from onggi.errors import UsageError
from onggi_common.system.proxies import Proxy, goes_direct, parse_proxy


def proxy_for(url: str) -> Proxy | None:
    server, proxies = urlsplit(url), urllib.request.getproxies()
    host, kind = server.hostname or "", "https" if "https" in proxies else "all"
    if kind not in proxies or goes_direct(proxies.get("no", ""), host, server.port or 443):
        return None
    # macOS keeps its own list of exceptions to the proxy in its system settings.
    if not urllib.request.getproxies_environment() and urllib.request.proxy_bypass(host):
        return None
    try:
        return parse_proxy(proxies[kind])
    except ValueError as error:
        raise UsageError(f"{kind.upper()}_PROXY: {error}. Or add {host} to NO_PROXY") from None


def tls_context() -> ssl.SSLContext:
    variable = "SSL_CERT_FILE"
    try:
        context = httpx.create_ssl_context()
        if company := os.environ.get(variable := "ONGGI_COMPANY_CA"):
            with open(company, encoding="ascii", errors="ignore") as file:
                context.load_verify_locations(cadata=file.read())
    except (ssl.SSLError, ValueError):
        raise UsageError(
            f"{variable}: {os.environ.get(variable)} is not a file of PEM certificates. "
            "`openssl x509 -inform der` converts a binary one"
        ) from None
    except OSError as error:
        raise UsageError(
            f"{variable}: cannot read {os.environ.get(variable)}: {error.strerror}. "
            "Correct or unset it"
        ) from None
    return context


def advice(error: Exception, proxy: Proxy | None) -> str:
    """Gives the user's next step after a failure to connect."""
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "If a company CA signed it, set ONGGI_COMPANY_CA to that CA's PEM file"
    if proxy:
        return f"Check the proxy {proxy.address} and its login in HTTPS_PROXY, or use NO_PROXY"
    return "Try again, or run `onggi doctor`"
