{{- $labels := include "space.labels" (list . "worker") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "space.fleetPod" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: worker
          args: [worker]
          {{- include "space.fleetContainer" . | nindent 10 }}
          {{- include "space.confined" . | nindent 10 }}
          resources: {{ toJson .Values.worker.resources }}
