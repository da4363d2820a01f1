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
  # Privileged pods that run sandboxes. Nodes on machines outside the cluster need none of this.
  replicas: 0
  # Required with replicas: an existing Secret with a join token under each pod's name, RELEASE-node-0 and so on.
  tokensSecret: ""
  storage: 100Gi
  storageClassName: ""
  env: {}
  nodeSelector: {}
  tolerations: []
  resources: {}
