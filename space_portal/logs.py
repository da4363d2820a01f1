"""A last line of defence: nothing logs a key or a query string on purpose, but a traceback might."""

import logging
import re

_API_KEY = re.compile(r"(e2b|envd|traffic)_[0-9a-f]{16,}")
_BEARER = re.compile(r"(?i)\b(bearer )[\w.~+/=-]{16,}")
_QUERY = re.compile(r"\?[\w%.-]{1,64}=[^\s'\"]*")


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = _API_KEY.sub(r"\1_[hidden]", super().format(record))
        return _QUERY.sub("?[hidden]", _BEARER.sub(r"\1[hidden]", text))
