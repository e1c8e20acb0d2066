"""A server's URI with its credentials taken out, so that no text can carry them."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from calibrant.errors import InputError

_SECRET_PARAMETER = re.compile(r"(?i)((?:password|passwd|pwd|token|secret)(?:=|%3D))([^&;]+)")


@dataclass(frozen=True)
class Address:
    shown: str
    """Safe to print and to log."""
    uri: str = field(repr=False)
    """With its credentials, escaped. Only a client that can take them no other way is given it."""
    user: str = field(default="", repr=False)
    """With no password, this is a token."""
    password: str | None = field(default=None, repr=False)

    @property
    def is_http(self) -> bool:
        return self.uri.lower().startswith(("http://", "https://"))

    @property
    def for_client(self) -> str:
        """HTTP clients are given the credentials apart. A database's driver needs them here."""
        return re.sub("//[^/]*@", "//", self.uri) if self.is_http else self.uri

    def scrub(self, text: str) -> str:
        """A library's message, without the secrets that the URI may have given it."""
        text = text.replace(self.uri, self.shown)
        secrets = [self.password, *(unquote(m[2]) for m in _SECRET_PARAMETER.finditer(self.uri))]
        for secret in filter(None, secrets):
            forms = "|".join(map(re.escape, (quote(secret, safe=""), secret)))
            text = re.sub(rf"(?<![a-z])({forms})(?![a-z])", "***", text)
        return text


def parse(uri: str, variable: str) -> Address:
    """`variable` names where the URI came from."""
    scheme, separator, rest = uri.partition("://")
    authority = re.split("[/?#]", rest)[0]
    after = rest[len(authority) :]
    if not separator and re.match("[^/]*@", uri):
        raise InputError(f"{variable} must begin with a scheme, such as http://.")
    if authority and "@" in after:
        raise InputError(
            f"{variable} has an @ after a /, ? or #, so its password cannot be told from its "
            "path. In a password or a path, write / as %2F, ? as %3F, # as %23 and @ as %40."
        )
    credentials, _, host = authority.rpartition("@")
    start, end = scheme + separator, host + after
    shown = _SECRET_PARAMETER.sub(r"\1***", end)
    if not credentials:
        return Address(start + shown, uri)
    user, colon, written = credentials.partition(":")
    password = unquote(written) if colon else None
    if password is not None:
        uri = f"{start}{user}:{quote(password, safe='')}@{end}"
    if not scheme.lower().startswith("http"):
        shown = f"{user}@{shown}" if password is None else f"{user}:***@{shown}"
    return Address(start + shown, uri, unquote(user), password)


def sqlite_uri(path: Path, scheme: str = "sqlite") -> str:
    return f"{scheme}:///" + str(path).replace("%", "%25").replace("?", "%3F")
