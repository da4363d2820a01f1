"""How well a backend keeps a sandbox from its host."""

from django.db import models


class Level(models.TextChoices):
    """Weakest first."""

    CONTAINER = "container", "Container"
    USER_KERNEL = "user_kernel", "User-space kernel"
    VM = "vm", "Virtual machine"


MEANINGS = {
    Level.CONTAINER: "The sandbox shares the host's kernel.",
    Level.USER_KERNEL: "The sandbox has a kernel of its own, which runs as a program on the host.",
    Level.VM: "The sandbox has a kernel of its own, in a virtual machine.",
}


def rank(level: str) -> int:
    return Level.values.index(level)


def meets(level: str, minimum: str) -> bool:
    return rank(level) >= rank(minimum)


def below(minimum: str) -> list[str]:
    return Level.values[: rank(minimum)]
