from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.views import APIView

from sandboxes.access import access_session
from sandboxes.api.fields import Path
from sandboxes.api.responses import RAW_REPLY, attachment
from snapshots.access import access_snapshot
from snapshots.actions.exporting import export_files
from tenants.api.authentication import ApiRequest
from tenants.api.serializers import filters
from tenants.rights import Right


class ExportQuery(serializers.Serializer[Any]):
    snapshot = serializers.UUIDField(required=False, help_text="By default the files as they are now.")
    path = Path(required=False, help_text="Only what is in this folder.")


@extend_schema(tags=["files"])
class ExportView(APIView):
    @extend_schema(
        summary="Export every file that a session has written, as tar.gz",
        parameters=[ExportQuery],
        responses=RAW_REPLY,
    )
    def get(self, request: ApiRequest, id: UUID) -> HttpResponseBase:
        session = access_session(request.member, id, need=Right.READ)
        asked = filters(ExportQuery, request)
        if "snapshot" in asked:
            asked["snapshot"] = access_snapshot(request.member, asked["snapshot"], need=Right.READ)
        return attachment(export_files(session, **asked), f"{session.name}.tar.gz")
