"""Text from a sandbox, made short and safe to put in a message or a log line."""


def printable(value: object) -> str:
    return "".join(character if character.isprintable() else "?" for character in str(value)[:300])
