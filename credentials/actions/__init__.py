"""Every change to credentials and grants. Pages and the API both call these."""
