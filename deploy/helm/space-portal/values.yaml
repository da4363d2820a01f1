# Required: the image that you built from deploy/Containerfile, with its tag.
image: ""
imagePullSecrets: []

# Required, such as space.example.com and previews.example.net.
domain: ""
previewDomain: ""
# Required: the addresses or ranges from which the ingress controller connects.
trustedProxies: []

# Required: an existing Secret with DATABASE_URL, REDIS_URL, SPACE_STORE_URL and the AWS keys.
# Each of its entries becomes a variable, so SPACE_METRICS_TOKEN goes there too.
settingsSecret: ""
# Required: an existing Secret with root-key and signing-key.
keysSecret: ""
# More variables for portals, workers and the migration, such as SPACE_PRIVATE_NETWORK: "1".
env: {}

portal:
  replicas: 2
  # SPACE_STOP_SECONDS: how long a portal that is stopping waits for its requests.
  stopSeconds: 20
  resources:
    requests: {cpu: 250m, memory: 512Mi}

worker:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 512Mi}

migrate:
  # Building the base template takes a privileged pod. With `true` the Job is unprivileged and builds none.
  keepBase: false
  resources: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  # Required if enabled: a certificate for the domain and for *.previewDomain.
  tlsSecret: ""

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may reach the HTTP port. Empty is everyone.
  httpFrom: []

node:
  # Pods that run node agents. Nodes on machines outside the cluster need none of this.
  replicas: 0
  # With `false` they offer only the kubernetes backend.
  privileged: true
  # Required with replicas: an existing Secret with a join token under each pod's name, RELEASE-node-0 and so on.
  tokensSecret: ""
  storage: 100Gi
  storageClassName: ""
  env: {}
  nodeSelector: {}
  tolerations: []
  resources: {}

# The kubernetes backend: a pod for each session. See docs/kubernetes.md.
kubernetes:
  # Turns it on. Sandboxes get this namespace to themselves, and nodes get rights only there.
  namespace: ""
  # With `false`, make it yourself, with the label pod-security.kubernetes.io/enforce=baseline.
  createNamespace: true
  # Required with replicas: where nodes push the images that pods run, such as registry.example.com/team/sandboxes.
  imageRepository: ""
  # An existing Secret in the release's namespace whose `login` is USER:PASSWORD, for pushing.
  loginSecret: ""
  # An image pull Secret in the sandboxes' namespace.
  pullSecret: ""
  runtimeClass: ""
