"""Routes: the control plane, what E2B serves inside a sandbox, and the code interpreter."""
