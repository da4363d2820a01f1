"""Apart from the portal's own routes, so that whatever else is asked for here fails in E2B's shape."""

from django.urls import path

from e2b_api.api import control, files, filesystem, interpreter, processes, secrets
from e2b_api.api.connect import ConnectView

_SANDBOX = "sandboxes/<str:id>"

urlpatterns = [
    *(path(f"{version}sandboxes", control.SandboxesView.as_view()) for version in ("", "v2/")),
    *(path(f"{version}{_SANDBOX}/connect", control.ConnectView.as_view()) for version in ("", "v2/")),
    path(_SANDBOX, control.SandboxView.as_view()),
    path(f"{_SANDBOX}/timeout", control.TimeoutView.as_view()),
    path(f"{_SANDBOX}/pause", control.PauseView.as_view()),
    path(f"{_SANDBOX}/fork", control.ForkView.as_view()),
    path(f"{_SANDBOX}/network", control.NetworkView.as_view()),
    path(f"{_SANDBOX}/metrics", control.MetricsView.as_view()),
    path(f"{_SANDBOX}/snapshots", control.NewSnapshotView.as_view()),
    path("snapshots", control.SnapshotsView.as_view()),
    path("templates/<path:id>", control.SnapshotView.as_view()),
    path("secrets", secrets.SecretsView.as_view()),
    path("secrets/<str:id>", secrets.SecretView.as_view()),
    path("health", files.HealthView.as_view()),
    path("files", files.FilesView.as_view()),
    path("process.Process/<slug:method>", ConnectView.as_view(methods=processes.METHODS)),
    path("filesystem.Filesystem/<slug:method>", ConnectView.as_view(methods=filesystem.METHODS)),
    path("execute", interpreter.ExecuteView.as_view()),
    path("contexts", interpreter.ContextsView.as_view()),
    path("contexts/<slug:id>", interpreter.ContextView.as_view()),
    path("contexts/<slug:id>/restart", interpreter.RestartView.as_view()),
]

handler400 = "e2b_api.api.base.malformed"
handler404 = "e2b_api.api.base.not_served"
handler500 = "e2b_api.api.base.failed"
