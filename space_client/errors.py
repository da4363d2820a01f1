class ClientError(Exception):
    """The message is for people: it says the cause and what to do."""
