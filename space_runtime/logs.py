"""Log lines, as text or as JSON, for the portal and the node."""

import json
import logging
import os
import re
from contextvars import ContextVar
from datetime import UTC, datetime

FORMAT_SETTING = "SPACE_LOG_FORMAT"

request_id: ContextVar[str] = ContextVar("request_id", default="")

_TOKEN = re.compile(r"(e2b|envd|traffic|join)_[0-9a-f]{16,}")
_BEARER = re.compile(r"(?i)\b(bearer )[\w.~+/=-]{16,}")
_QUERY = re.compile(r"\?[\w%.-]{1,64}=[^\s'\"]*")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,256}:)[^\s/]{1,1024}@")


def redact(text: str) -> str:
    """A last line of defence: nothing logs a secret or a query string on purpose, but a traceback might."""
    text = _BEARER.sub(r"\1[hidden]", _TOKEN.sub(r"\1_[hidden]", text))
    return _QUERY.sub("?[hidden]", _URL_PASSWORD.sub(r"\1[hidden]@", text))


class Formatter(logging.Formatter):
    """A record's `fields` become fields of its JSON."""

    def __init__(self, program: str = "portal") -> None:
        super().__init__()
        self._program = program
        self._as_json = os.environ.get(FORMAT_SETTING, "").strip().lower() == "json"

    def format(self, record: logging.LogRecord) -> str:
        message, request = redact(super().format(record)), vars(record).get("request_id") or request_id.get()
        if not self._as_json:
            tag = f" [{request}]" if request else ""
            return f"{self.formatTime(record)} {record.levelname} {record.name}{tag}: {message}"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "program": self._program,
            "logger": record.name,
            "message": message,
            **({"request_id": request} if request else {}),
        }
        for name, value in vars(record).get("fields", {}).items():
            line[name] = redact(value) if isinstance(value, str) else value
        return json.dumps(line)


def configure(program: str) -> None:
    """For a process without Django."""
    (handler := logging.StreamHandler()).setFormatter(Formatter(program))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # Its warnings hold signed URLs.
