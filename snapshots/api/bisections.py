"""Bisections."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response
from rest_framework.views import APIView

from credentials.actions.grants import inheritable
from sandboxes.access import access_session
from sandboxes.api.fields import ExactText, Number
from sandboxes.limits import COMMAND_SECONDS, MAX_COMMAND_BYTES, MAX_PATH_BYTES
from sandboxes.models import Session
from snapshots.access import access_bisection, access_snapshot, bisections_of
from snapshots.actions.bisecting import choosing, searches, trials
from snapshots.api.history_serializers import CommandRecordSerializer
from snapshots.api.serializers import SnapshotSerializer
from snapshots.models import Bisection, BisectionStep
from tenants.api.authentication import ApiRequest
from tenants.api.idempotency import idempotent
from tenants.api.pagination import NewestFirst, paginated
from tenants.api.serializers import StrictSerializer, validated
from tenants.models import Member
from tenants.rights import Right

_tagged = extend_schema(tags=["bisections"])


class NewBisectionSerializer(StrictSerializer):
    command = ExactText(
        help_text="For bash. Exit code 0 is good, 125 skips a snapshot, and any other is bad."
    )
    good = serializers.UUIDField(help_text="A snapshot at which the command succeeds.")
    bad = serializers.UUIDField(help_text="A later one, at which it fails.")
    cwd = ExactText(default="", allow_blank=True, max_length=MAX_PATH_BYTES)
    timeout = Number(
        default=COMMAND_SECONDS,
        min_value=0.1,
        max_value=searches.MAX_TIMEOUT_SECONDS,
        help_text="Seconds for each test. One that takes longer counts as bad.",
    )
    with_env = serializers.BooleanField(
        default=False, help_text="Give the forks the session's `env` and each snapshot's memory."
    )

    with_credentials = serializers.BooleanField(
        default=False, help_text="Lend the forks those of the session's credentials that you could grant."
    )

    def validate_command(self, command: str) -> str:
        if not command.strip() or len(command.encode()) > MAX_COMMAND_BYTES:
            raise serializers.ValidationError(f"Give a command of at most {MAX_COMMAND_BYTES:,} bytes.")
        return command


class BisectionStepSerializer(serializers.ModelSerializer[BisectionStep]):
    verdict = serializers.CharField(allow_null=True, help_text="`good`, `bad`, `skipped`, or null as yet.")
    output = serializers.SerializerMethodField(help_text="The last 16 KiB of both streams, so far.")

    class Meta:
        model = BisectionStep
        fields = read_only_fields = [
            *("snapshot", "snapshot_at", "started_at", "ended_at", "verdict"),
            *("exit_code", "timed_out", "output", "output_bytes", "note"),
        ]

    def get_output(self, step: BisectionStep) -> str:
        return trials.output_of(step, step.bisection.session.tenant)


class BisectionOutcomeSerializer(serializers.Serializer[Any]):
    culprit = SnapshotSerializer(allow_null=True, help_text="The first bad snapshot, unless it is gone.")
    before = SnapshotSerializer(
        allow_null=True, help_text="The last good one: diff from it, or rewind to it."
    )
    commands = CommandRecordSerializer(many=True, help_text="Those that made the culprit's changes.")


class BisectionSerializer(serializers.ModelSerializer[Bisection]):
    command = serializers.CharField(read_only=True)
    credentials = serializers.ListField(child=serializers.CharField(), read_only=True)
    state = serializers.CharField(help_text="`running`, `found`, `failed` or `cancelled`.")

    class Meta:
        model = Bisection
        fields = read_only_fields = [
            *("id", "session", "created_at", "ended_at", "command", "cwd", "timeout", "with_env"),
            "credentials",
            *("good", "bad", "state", "message", "suspects", "culprit", "last_good"),
        ]
        extra_kwargs = {"suspects": {"help_text": "How many snapshots may be the first bad one."}}


class BisectionProgressSerializer(BisectionSerializer):
    steps = BisectionStepSerializer(many=True)
    steps_left = serializers.SerializerMethodField(help_text="At most, unless some are skipped.")
    outcome = serializers.SerializerMethodField()

    class Meta(BisectionSerializer.Meta):
        fields = [*BisectionSerializer.Meta.fields, "steps", "steps_left", "outcome"]

    def get_steps_left(self, bisection: Bisection) -> int:
        return choosing.steps_left(bisection)

    @extend_schema_field(BisectionOutcomeSerializer(allow_null=True))
    def get_outcome(self, bisection: Bisection) -> Any:
        outcome = searches.outcome_of(bisection)
        return outcome and BisectionOutcomeSerializer(outcome).data


def start_as_asked(member: Member, session: Session, data: Any) -> Bisection:
    fields = validated(NewBisectionSerializer, data)
    good, bad = (access_snapshot(member, fields.pop(end), need=Right.READ) for end in ("good", "bad"))
    lent = inheritable(member, session) if fields.pop("with_credentials") else []
    names = [grant.credential.name for grant in lent]
    return searches.start_bisection(session, good, bad, credentials=names, **fields)


@_tagged
class BisectionsView(APIView):
    pagination_class = NewestFirst

    @extend_schema(summary="List a session's bisections", responses=BisectionSerializer(many=True))
    def get(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.READ)
        return paginated(request, bisections_of(session), BisectionSerializer)

    @extend_schema(
        summary="Start a search for the first bad snapshot",
        description="Returns at once. Get the bisection to follow it.",
        request=NewBisectionSerializer,
        responses={201: BisectionProgressSerializer},
    )
    @idempotent
    def post(self, request: ApiRequest, id: UUID) -> Response:
        session = access_session(request.member, id, need=Right.WORK)
        bisection = start_as_asked(request.member, session, request.data)
        return Response(BisectionProgressSerializer(bisection).data, status=201)


@_tagged
class BisectionView(APIView):
    @extend_schema(summary="Get a bisection's progress and outcome", responses=BisectionProgressSerializer)
    def get(self, request: ApiRequest, id: UUID) -> Response:
        bisection = access_bisection(request.member, id, need=Right.READ)
        return Response(BisectionProgressSerializer(bisection).data)


@_tagged
class CancelBisectionView(APIView):
    @extend_schema(summary="Cancel a bisection", request=None, responses=BisectionProgressSerializer)
    def post(self, request: ApiRequest, id: UUID) -> Response:
        searches.cancel_bisection(bisection := access_bisection(request.member, id, need=Right.WORK))
        return Response(BisectionProgressSerializer(bisection).data)
