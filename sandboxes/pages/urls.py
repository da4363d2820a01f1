from django.urls import path

from sandboxes.pages import backends, commands, files, keys, listing, sessions

_SESSION = "sessions/<uuid:id>"

app_name = "sandboxes"
urlpatterns = [
    path("sessions", listing.session_list, name="list"),
    path("sessions/bulk", listing.bulk, name="bulk"),
    path("sessions/new/buttons", sessions.create_buttons, name="create_buttons"),
    path("sessions/new", sessions.create, name="create"),
    path(_SESSION, files.file_browser, name="session"),
    path(f"{_SESSION}/status", sessions.status, name="status"),
    path(f"{_SESSION}/details", sessions.details, name="details"),
    path(f"{_SESSION}/rename", sessions.rename, name="rename"),
    path(f"{_SESSION}/labels", listing.labels, name="labels"),
    path(f"{_SESSION}/keys/new", keys.create, name="key_create"),
    path(f"{_SESSION}/pause", sessions.pause, name="pause"),
    path(f"{_SESSION}/resume", sessions.resume, name="resume"),
    path(f"{_SESSION}/move", backends.move, name="move"),
    path(f"{_SESSION}/delete", sessions.delete, name="delete"),
    path(f"{_SESSION}/files", files.file_browser, name="files"),
    path(f"{_SESSION}/files/exists", files.exists, name="file_exists"),
    path(f"{_SESSION}/files/new-folder", files.create_folder, name="folder_create"),
    path(f"{_SESSION}/files/edit", files.edit, name="file_edit"),
    path(f"{_SESSION}/files/rename", files.rename, name="file_rename"),
    path(f"{_SESSION}/files/delete", files.delete, name="file_delete"),
    path(f"{_SESSION}/commands/new", commands.run, name="command_run"),
    path(f"{_SESSION}/commands/stop", commands.stop, name="command_stop"),
    path(f"{_SESSION}/terminals", commands.terminal_names, name="terminals"),
    path(f"{_SESSION}/terminals/close", commands.close_terminal, name="terminal_close"),
]
