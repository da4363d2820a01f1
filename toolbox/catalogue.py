"""Every tool, by name."""

from tenants.errors import NotFound
from tenants.models import Member
from toolbox import files, history, running, sessions
from toolbox.tool import Tool

_TOOLS = {
    each.name: each
    for module in (sessions, running, files, history)
    for each in vars(module).values()
    if isinstance(each, Tool)
}


def tools_for(member: Member) -> list[Tool]:
    return [each for each in _TOOLS.values() if each.offered_to(member)]


def find_tool(name: str) -> Tool:
    if found := _TOOLS.get(name):
        return found
    raise NotFound("No such tool.")
