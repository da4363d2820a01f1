from django.apps import AppConfig
from django.db.models.signals import post_save


class NetworkConfig(AppConfig):
    name = "network"

    def ready(self) -> None:
        from network import gateway_calls
        from network.actions.requests import settle_met
        from network.actions.rules import set_up_session, set_up_tenant
        from network.refresh import refresh_gateways
        from sandboxes.signals import policy_changed, session_added
        from tenants.models import Tenant

        post_save.connect(set_up_tenant, sender=Tenant)
        session_added.connect(set_up_session)
        policy_changed.connect(refresh_gateways)
        # After that, so that no agent hears of an approval that its gateway lacks.
        policy_changed.connect(settle_met)
        gateway_calls.register()
