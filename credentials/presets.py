"""Ready settings for common services. Each is only a set of defaults for a new credential's fields."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Preset:
    id: str
    title: str
    summary: str
    # Where to get the secret, and what to know.
    help: str
    fields: dict[str, Any]
    test_headers: dict[str, str] = field(default_factory=dict)
    authorization_parameters: dict[str, str] = field(default_factory=dict)


_ALL = (
    Preset(
        "github",
        "GitHub",
        "The API, gh and git",
        "Make a personal access token in GitHub's Settings, under Developer settings.",
        {
            "kind": "bearer",
            "hosts": ["api.github.com", "github.com", "uploads.github.com"],
            "env": "GITHUB_TOKEN",
            "test_url": "https://api.github.com/rate_limit",
        },
    ),
    Preset(
        "openai",
        "OpenAI",
        "API key",
        "Make a key on the API keys page of OpenAI's platform.",
        {
            "kind": "bearer",
            "hosts": ["api.openai.com"],
            "env": "OPENAI_API_KEY",
            "test_url": "https://api.openai.com/v1/models",
        },
    ),
    Preset(
        "anthropic",
        "Anthropic",
        "API key",
        "Make a key on the API keys page of Anthropic's console.",
        {
            "kind": "header",
            "header": "x-api-key",
            "hosts": ["api.anthropic.com"],
            "env": "ANTHROPIC_API_KEY",
            "test_url": "https://api.anthropic.com/v1/models",
        },
        test_headers={"anthropic-version": "2023-06-01"},
    ),
    Preset(
        "google-gemini",
        "Google Gemini",
        "API key",
        "Make a key in Google AI Studio.",
        {
            "kind": "header",
            "header": "x-goog-api-key",
            "hosts": ["generativelanguage.googleapis.com"],
            "env": "GEMINI_API_KEY",
            "test_url": "https://generativelanguage.googleapis.com/v1beta/models",
        },
    ),
    Preset(
        "google",
        "Google account",
        "Drive and more, by OAuth",
        "Make an OAuth client of the type Web application in Google Cloud's console. "
        "Add the scopes and hosts of the APIs that you need.",
        {
            "kind": "oauth2",
            "hosts": ["www.googleapis.com"],
            "env": "GOOGLE_OAUTH_ACCESS_TOKEN",
            "authorization_url": "https://accounts.google.com/o/oauth2/v2/auth",
            "token_url": "https://oauth2.googleapis.com/token",
            "scopes": ["https://www.googleapis.com/auth/drive.readonly"],
            "test_url": "https://www.googleapis.com/drive/v3/about?fields=user",
        },
        # Without both, Google gives a refresh token at the first sign-in at most.
        authorization_parameters={"access_type": "offline", "prompt": "consent"},
    ),
    Preset(
        "aws",
        "AWS",
        "Access key, for any SDK",
        "Make an access key in IAM. Anyone can have a host below amazonaws.com, "
        "so narrow the hosts to the services and buckets that you use.",
        {
            "kind": "aws_sigv4",
            "hosts": ["*.amazonaws.com"],
            "env": "AWS_SECRET_ACCESS_KEY",
            "test_url": "https://sts.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15",
        },
    ),
)
PRESETS = {preset.id: preset for preset in _ALL}
