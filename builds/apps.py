from django.apps import AppConfig


class BuildsConfig(AppConfig):
    name = "builds"

    def ready(self) -> None:
        from builds.actions.templates import DATA, data_template
        from sandboxes.templates import BUILT_IN

        BUILT_IN[DATA] = data_template
