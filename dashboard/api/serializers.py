from typing import Any

from rest_framework import serializers


class ActivityStepSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField(help_text="The start of the step.")
    running = serializers.FloatField(
        allow_null=True, help_text="The mean number of running sessions; null if no node was measured."
    )
    cpu_seconds = serializers.FloatField()
    commands = serializers.IntegerField()
    failed = serializers.IntegerField()
    snapshots = serializers.IntegerField()


class ConcernSerializer(serializers.Serializer[Any]):
    session = serializers.UUIDField()
    name = serializers.CharField(help_text="The session's.")
    at = serializers.DateTimeField()
    message = serializers.CharField()


class FailureSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField(source="command_id", help_text="For `/sessions/{session}/history/{id}`.")
    session = serializers.UUIDField(source="session_id")
    command = serializers.CharField()
    started_at = serializers.DateTimeField()
    exit_code = serializers.IntegerField()
    timed_out = serializers.BooleanField()


class OverviewSerializer(serializers.Serializer[Any]):
    range = serializers.CharField()
    step_seconds = serializers.IntegerField()
    sessions = serializers.DictField(
        child=serializers.IntegerField(), help_text="How many are in each state, and the `total`."
    )
    activity = ActivityStepSerializer(many=True, help_text="Every step, oldest first.")
    attention = ConcernSerializer(many=True, help_text="Sessions that are stuck, or where a limit struck.")
    failures = FailureSerializer(many=True, help_text="The newest commands that failed in the range.")


class NodeReadingSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    cpus = serializers.FloatField()
    load = serializers.FloatField(help_text="The load average over a minute; in `history`, the step's mean.")
    memory_total_mb = serializers.FloatField()
    memory_available_mb = serializers.FloatField(help_text="In `history`, the step's lowest.")
    disk_total_mb = serializers.FloatField()
    disk_free_mb = serializers.FloatField(help_text="In `history`, the step's lowest.")


class NodeSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    connected = serializers.BooleanField()
    version = serializers.CharField()
    backends = serializers.ListField(child=serializers.CharField())
    problems = serializers.ListField(child=serializers.DictField(child=serializers.CharField()))
    running_sessions = serializers.IntegerField(help_text="Of the caller's tenant.")
    health = NodeReadingSerializer(allow_null=True, help_text="Null without a recent reading.")
    history = NodeReadingSerializer(many=True, help_text="The steps in which it was measured, oldest first.")


class NodesSerializer(serializers.Serializer[Any]):
    results = NodeSerializer(many=True)
    next = serializers.CharField(allow_null=True)
