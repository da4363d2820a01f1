"""Where the base template's tools look when nobody has told them otherwise."""

from dataclasses import dataclass
from typing import Self

# Runs in a fresh sandbox of the base template. A tool that it lacks says nothing.
QUESTIONS = r"""
set -eo pipefail
if python3 -c 'import pip' 2>/dev/null; then
    python3 -c 'from pip._internal.models.index import PyPI as index
print("pip", index.simple_url)
print("pip_files", f"https://{index.file_storage_domain}/")'
fi
if type npm >/dev/null 2>&1; then npm config get registry | sed 's/^/npm /'; fi
if type apt-get >/dev/null 2>&1; then apt-get indextargets --no-release-info --format 'apt $(REPO_URI)'; fi
if [ -r /etc/os-release ]; then . /etc/os-release && echo "release $VERSION_CODENAME"; fi
"""


@dataclass(frozen=True)
class Defaults:
    pip: str = ""
    pip_files: str = ""
    npm: str = ""
    apt: tuple[str, ...] = ()
    release: str = ""

    @classmethod
    def from_answers(cls, text: str) -> Self:
        pairs = [(words[0], words[1]) for line in text.splitlines() if len(words := line.split()) == 2]
        single = {name: value for name, value in pairs if name in ("pip", "pip_files", "npm", "release")}
        return cls(**single, apt=tuple(dict.fromkeys(value for name, value in pairs if name == "apt")))
