from django.apps import AppConfig


class E2bConfig(AppConfig):
    name = "e2b_api"

    def ready(self) -> None:
        from e2b_api.access import traffic_holder
        from ports.admission import HOLDERS, TRAFFIC_PREFIX

        HOLDERS[TRAFFIC_PREFIX] = traffic_holder
