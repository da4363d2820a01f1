"""What this machine lets the current user do: ids, namespaces and system call filters."""
