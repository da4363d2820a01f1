{{- with .Values.kubernetes.namespace }}
{{- if eq . $.Release.Namespace }}
{{- fail "Set kubernetes.namespace to one of its own: whoever can make pods in a namespace can read its Secrets." }}
{{- end }}
{{- $labels := include "space.labels" (list $ "node") -}}
{{- if $.Values.kubernetes.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
    pod-security.kubernetes.io/enforce: baseline
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Release.Name }}-node
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}-node
  namespace: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, list, watch, delete]}
  # The guest's stream is a websocket, which counts as `get`. Newer API servers also ask for `create`.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # A node makes the deny-all policy and looks for others. It can neither change nor delete one.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, list]}
  # Nodes learn from these which of them are gone.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch, list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-node
  namespace: {{ quote . }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $.Release.Name }}-node}
subjects:
  - {kind: ServiceAccount, name: {{ $.Release.Name }}-node, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
