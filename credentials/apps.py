from django.apps import AppConfig


class CredentialsConfig(AppConfig):
    name = "credentials"

    def ready(self) -> None:
        from credentials.actions.grants import grant_to_new_session
        from sandboxes.signals import session_added

        session_added.connect(grant_to_new_session)
