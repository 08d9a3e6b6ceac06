"""Keep the credentials in URLs out of everything that is written or printed."""

import re
from typing import Any

# A secret key may hold a slash. Without a colon the name is a container, as in abfss://data@host.
USER_INFO = re.compile(r"(?<=://)[^/@:\s]*:(?!\d+/)[^@\s]*@")
TOKEN_AS_USER = re.compile(r"\b((?:https?|s?ftp|sc|s?webhdfs)://)[^/@:\s]+@")
QUERY = re.compile(
    r"([?&;][\w.-]*(?:sig|token|secret|passw|pwd|key|credential)[\w.-]*=)[^&;\s]+", re.I
)


def redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redacted(key): redacted(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(inner) for inner in value]
    if isinstance(value, str) and ":/" in value:
        return QUERY.sub(r"\1***", TOKEN_AS_USER.sub(r"\1***@", USER_INFO.sub("***@", value)))
    return value
