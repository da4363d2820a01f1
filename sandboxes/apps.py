from django.apps import AppConfig


class SandboxesConfig(AppConfig):
    name = "sandboxes"

    def ready(self) -> None:
        from sandboxes import metering, signals
        from sandboxes.actions.keys import revoke_with_session
        from sandboxes.actions.sessions import session_deleted
        from tenants import budgets

        signals.session_added.connect(metering.open_meter)
        signals.egress_counted.connect(metering.count_egress)
        session_deleted.connect(metering.read_meter)
        session_deleted.connect(revoke_with_session)
        budgets.state_changed.connect(metering.warn_of_budget)
