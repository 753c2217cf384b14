"""URLs without their passwords and tokens, since names and messages are shown and stored."""

import re


def public(url: str) -> str:
    """A URL, or a chain of them as in zip://a.data::https://host/runs.zip."""
    return "::".join(map(_public_link, url.split("::")))


def describe(error: Exception, url: str) -> str:
    """An error of a filesystem can quote the URL, in another spelling too."""
    text = str(error).replace(url, "://") if "://" in url else str(error)
    return f"{type(error).__name__}: " + re.sub(r"\S*://\S*", "its URL", text)


def _public_link(link: str) -> str:
    scheme, separator, rest = link.partition("://")
    is_http = scheme.lower() in ("http", "https")
    rest = rest.partition("?")[0] if is_http else rest
    authority = rest.partition("/")[0]
    user = authority.rpartition("@")[0]
    # With no password, what comes before an @ can name the storage, as in abfs://container@account.
    if ":" in user or (user and is_http):
        rest = rest[len(user) + 1 :]
    # A password can have a slash.
    elif ":" in authority and not authority.rpartition(":")[2].isdigit() and "@" in rest[len(authority) :]:
        rest = rest[len(authority) :].partition("@")[2]
    return scheme + separator + rest
