"""A pod for each sandbox. `backend` imports the rest, and the client library, only when it is used."""
