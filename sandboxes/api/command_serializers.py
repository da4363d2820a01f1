"""Commands, their output and terminals, in and out."""

import base64
from typing import Any

from rest_framework import serializers

from sandboxes.api.fields import Bytes, Env, ExactText, Number, Path
from sandboxes.api.serializers import OptionsSerializer
from sandboxes.limits import COMMAND_SECONDS, MAX_COMMAND_BYTES, MAX_COMMAND_SECONDS
from sandboxes.output import BASE64, TEXT
from sandboxes.stored_files import absolute


def output_encoding() -> serializers.ChoiceField:
    about = "Of the output. `base64` is exact; `utf-8` replaces bytes that aren't text."
    return serializers.ChoiceField([TEXT, BASE64], default=TEXT, help_text=about)


class CommandLineSerializer(OptionsSerializer):
    command = ExactText(help_text="Run by bash.")
    cwd = Path(required=False)
    timeout = Number(
        required=False,
        min_value=0.001,
        max_value=MAX_COMMAND_SECONDS,
        help_text=f"Seconds: by default {COMMAND_SECONDS}, and in the background none.",
    )
    background = serializers.BooleanField(default=False)

    def validate_command(self, command: str) -> str:
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise serializers.ValidationError(
                f"At most {MAX_COMMAND_BYTES:,} bytes. Upload a script instead."
            )
        return command

    def validate_cwd(self, cwd: str) -> str:
        return absolute(cwd)


class NewCommandSerializer(CommandLineSerializer):
    env = Env(required=False)
    stdin = Bytes(default="", allow_blank=True)
    stdin_base64 = serializers.BooleanField(default=False, help_text="`stdin` is base64.")
    keep_stdin = serializers.BooleanField(default=False, help_text="Leave its input open, to send more.")
    stream = serializers.BooleanField(default=False, help_text="Reply with one JSON event on each line.")
    encoding = output_encoding()

    def validate(self, fields: dict[str, Any]) -> dict[str, Any]:
        if fields["stream"] and fields["background"]:
            raise serializers.ValidationError(
                {"stream": "Start it in the background, then follow its output."}
            )
        stdin = fields["stdin"].encode(errors="surrogateescape")
        if fields.pop("stdin_base64"):
            try:
                stdin = base64.b64decode(b"".join(stdin.split()), validate=True)
            except ValueError:
                raise serializers.ValidationError({"stdin": "This is not base64."}) from None
        return fields | {"stdin": stdin}


class OutputQuery(OptionsSerializer):
    offset = serializers.IntegerField(
        default=0, min_value=0, help_text="Bytes already seen, of both streams together."
    )
    tail = serializers.IntegerField(required=False, min_value=0, help_text="Only this many bytes, the last.")
    follow = serializers.BooleanField(default=False, help_text="Stream events until the command ends.")
    encoding = output_encoding()


class InputQuery(OptionsSerializer):
    close = serializers.BooleanField(default=False, help_text="Then close the command's input.")


class WakeQuery(OptionsSerializer):
    wake = serializers.BooleanField(default=False, help_text="Wake a paused session rather than answer 409.")


class CommandSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    command = serializers.CharField(help_text="Its first 1,000 characters.")
    pid = serializers.IntegerField()
    background = serializers.BooleanField()
    started_at = serializers.DateTimeField()
    ended_at = serializers.DateTimeField(allow_null=True)
    running = serializers.BooleanField()
    exit_code = serializers.IntegerField(allow_null=True, help_text="128 + N after signal N.")
    timed_out = serializers.BooleanField()
    limit = serializers.CharField(
        allow_null=True,
        help_text="The limit that struck while it ran: `memory`, `processes`, `disk` or `time`.",
    )
    output_bytes = serializers.IntegerField()


class CommandResultSerializer(CommandSerializer):
    stdout = serializers.CharField()
    stderr = serializers.CharField()
    truncated = serializers.BooleanField()
    next_offset = serializers.IntegerField(help_text="The `offset` from which to read on.")


class TerminalSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    cols = serializers.IntegerField()
    rows = serializers.IntegerField()
    viewers = serializers.IntegerField()
