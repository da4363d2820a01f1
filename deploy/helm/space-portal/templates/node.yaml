{{- if .Values.node.replicas }}
{{- $pods := .Values.kubernetes }}
{{- $env := dict }}
{{- if $pods.namespace }}
{{- $env = dict
  "SPACE_KUBERNETES_NAMESPACE" $pods.namespace
  "SPACE_KUBERNETES_IMAGE_REPOSITORY" (required "Set kubernetes.imageRepository to where nodes may push images." $pods.imageRepository)
  "SPACE_KUBERNETES_PULL_SECRET" $pods.pullSecret
  "SPACE_KUBERNETES_RUNTIME_CLASS" $pods.runtimeClass
}}
{{- end }}
{{- if not .Values.node.privileged }}
{{- $_ := required "Set kubernetes.namespace: an unprivileged node can run only pods." $pods.namespace }}
{{- $_ := set $env "SPACE_BACKENDS" "kubernetes" }}
{{- end }}
{{- $labels := include "space.labels" (list . "node") -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.node.replicas }}
  serviceName: {{ .Release.Name }}-node
  podManagementPolicy: Parallel
  # A pod's own sandboxes end with it, so an upgrade replaces none. Drain each, then delete it.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- if $pods.namespace }}
      serviceAccountName: {{ .Release.Name }}-node
      automountServiceAccountToken: true
      {{- include "space.anyPod" . | nindent 6 }}
      {{- else }}
      {{- include "space.pod" . | nindent 6 }}
      {{- end }}
      terminationGracePeriodSeconds: 90
      nodeSelector: {{ toJson .Values.node.nodeSelector }}
      tolerations: {{ toJson .Values.node.tolerations }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tokens
          secret:
            secretName: {{ required "Set node.tokensSecret to a Secret with each pod's join token." .Values.node.tokensSecret | quote }}
            defaultMode: 256 # 0400
      containers:
        - name: node
          image: {{ include "space.image" . }}
          command: [tini, --, sh, -c, 'exec space "$@" < /join-token', sh]
          args: [node, --join, {{ printf "https://%s" .Values.domain | quote }}]
          {{- if .Values.node.privileged }}
          {{- include "space.privileged" . | nindent 10 }}
          {{- else }}
          # Root, to unpack templates with their files' own owners and modes.
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER, FSETID]}
            seccompProfile: {type: RuntimeDefault}
          {{- end }}
          resources: {{ toJson .Values.node.resources }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with $pods.loginSecret }}
            - name: SPACE_KUBERNETES_REGISTRY_LOGIN
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: login}}
            {{- end }}
            {{- include "space.env" (merge $env .Values.node.env) | trim | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/space-portal}
            - {name: tokens, mountPath: /join-token, subPathExpr: $(POD_NAME), readOnly: true}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.node.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.node.storage }}}
{{- end }}
