from django.urls import path

from sandboxes.api import backends, bulk, commands, contents, defaults, files, keys, sessions

_SESSION = "sessions/<uuid:id>"
_COMMAND = f"{_SESSION}/commands/<uuid:command_id>"

urlpatterns = [
    path("tenant/session-defaults", defaults.SessionDefaultsView.as_view()),
    path("backends", backends.BackendsView.as_view()),
    path("sessions", sessions.SessionsView.as_view()),
    path("sessions/bulk", bulk.BulkView.as_view()),
    path(_SESSION, sessions.SessionView.as_view()),
    path(f"{_SESSION}/pause", sessions.PauseView.as_view()),
    path(f"{_SESSION}/resume", sessions.ResumeView.as_view()),
    path(f"{_SESSION}/move", backends.MoveView.as_view()),
    path(f"{_SESSION}/keys", keys.SessionKeysView.as_view()),
    path(f"{_SESSION}/events", sessions.EventsView.as_view()),
    path(f"{_SESSION}/commands", commands.CommandsView.as_view()),
    path(_COMMAND, commands.CommandView.as_view()),
    path(f"{_COMMAND}/output", commands.OutputView.as_view()),
    path(f"{_COMMAND}/input", commands.InputView.as_view()),
    path(f"{_COMMAND}/stop", commands.StopView.as_view()),
    path(f"{_SESSION}/terminals", commands.TerminalsView.as_view()),
    path(f"{_SESSION}/terminals/<str:name>", commands.TerminalView.as_view()),
    path(f"{_SESSION}/files", files.FileView.as_view()),
    path(f"{_SESSION}/files/list", files.FolderView.as_view()),
    path(f"{_SESSION}/files/stat", files.StatView.as_view()),
    path(f"{_SESSION}/files/mkdir", files.MakeFolderView.as_view()),
    path(f"{_SESSION}/files/move", files.MoveView.as_view()),
    path(f"{_SESSION}/files/archive", files.ArchiveView.as_view()),
    path(f"{_SESSION}/files/text", contents.TextView.as_view()),
    path(f"{_SESSION}/files/image", contents.ImageView.as_view()),
]
