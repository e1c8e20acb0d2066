"""A server's URI with its credentials taken out, so that no text can carry them."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from calibrant.errors import InputError

_SECRET_PARAMETER = re.compile(r"(?i)((?:password|passwd|pwd|token|secret)(?:=|%3D))([^&;]+)")


@dataclass(frozen=True)
class Address:
    shown: str
    """Safe to print and to log."""
    uri: str = field(repr=False)
    """What a client is given. For HTTP it has no credentials; a database's driver needs them."""
    user: str = field(default="", repr=False)
    """With no password, this is a token."""
    password: str | None = field(default=None, repr=False)

    @property
    def is_http(self) -> bool:
        return self.uri.lower().startswith(("http://", "https://"))

    def scrub(self, text: str) -> str:
        """A library's message, without the secrets that a database's URI may have given it."""
        text = text.replace(self.uri, self.shown)
        secrets = [self.password, *(unquote(m[2]) for m in _SECRET_PARAMETER.finditer(self.uri))]
        for secret in () if self.is_http else filter(None, secrets):
            text = text.replace(quote(secret, safe=""), "***").replace(secret, "***")
        return text


def parse(uri: str, variable: str) -> Address:
    """`variable` names where the URI came from."""
    scheme, separator, rest = uri.partition("://")
    authority = re.split("[/?#]", rest)[0]
    after = rest[len(authority) :]
    if "@" in after.partition("?")[0] or ("@" in after and not after.startswith("/")):
        is_host = re.fullmatch(r"(\[.*\]|[^:@]*)(:\d+)?", authority)
        if not is_host:
            raise InputError(
                f"{variable} has an @ after its host, so its password cannot be told from its "
                "path. Write / as %2F, ? as %3F, # as %23 and @ as %40."
            )
    credentials, _, host = authority.rpartition("@")
    start, end = scheme + separator, host + after
    shown = _SECRET_PARAMETER.sub(r"\1***", end)
    if not credentials:
        return Address(start + shown, uri)
    user, colon, written = credentials.partition(":")
    password = unquote(written) if colon else None
    if scheme.lower() in ("http", "https"):
        return Address(start + shown, start + end, unquote(user), password)
    if password is None:
        return Address(f"{start}{user}@{shown}", uri, unquote(user))
    escaped = f"{start}{user}:{quote(password, safe='')}@{end}"
    return Address(f"{start}{user}:***@{shown}", escaped, unquote(user), password)
