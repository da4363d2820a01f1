"""A real single-node Kubernetes cluster in namespaces of its own. `./space test --cluster` starts one."""
