from django.apps import AppConfig


class SnapshotsConfig(AppConfig):
    name = "snapshots"

    def ready(self) -> None:
        from sandboxes.actions.sessions import session_deleted
        from sandboxes.events import recorded
        from sandboxes.lifecycle import journal_arrived, state_saved
        from snapshots.actions.collection import collect_after_failure, collect_after_session
        from snapshots.actions.journal import end_commands_with_sandbox, take_in
        from snapshots.actions.snapshots import list_saved_state

        state_saved.connect(list_saved_state)
        journal_arrived.connect(take_in)
        recorded.connect(end_commands_with_sandbox)
        recorded.connect(collect_after_failure)
        session_deleted.connect(collect_after_session)
