from django.apps import AppConfig
from django.db.models.signals import post_save


class EventsConfig(AppConfig):
    name = "events"

    def ready(self) -> None:
        from builds.actions.templates import build_ended
        from events import sources
        from network.models import AccessRequest
        from sandboxes.actions.sessions import session_deleted
        from sandboxes.events import recorded
        from sandboxes.lifecycle import journal_arrived, state_saved
        from snapshots.actions.bisecting.searches import bisection_ended

        recorded.connect(sources.session_event)
        session_deleted.connect(sources.session_deleted)
        state_saved.connect(sources.snapshot_created)
        journal_arrived.connect(sources.commands_ended)
        bisection_ended.connect(sources.bisection_ended)
        build_ended.connect(sources.build_ended)
        post_save.connect(sources.access_requested, sender=AccessRequest)
