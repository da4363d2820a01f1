{{- $labels := include "space.labels" (list . "migrate") -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # It stays until the next upgrade: its log has the first operator's link.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "space.fleetPod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- if .Values.migrate.keepBase }}
          args: [migrate, --keep-base]
          {{- include "space.confined" . | nindent 10 }}
          {{- else }}
          args: [migrate]
          {{- include "space.privileged" . | nindent 10 }}
          {{- end }}
          {{- include "space.fleetContainer" . | nindent 10 }}
          resources: {{ toJson .Values.migrate.resources }}
