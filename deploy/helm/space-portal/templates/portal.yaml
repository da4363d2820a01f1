{{- $labels := include "space.labels" (list . "portal") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-portal
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.portal.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "space.fleetPod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.portal.stopSeconds 25 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: portal
          args: [serve, --host, 0.0.0.0, --port, "8000"]
          {{- include "space.fleetContainer" . | nindent 10 }}
          {{- include "space.confined" . | nindent 10 }}
          resources: {{ toJson .Values.portal.resources }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: relay, containerPort: 8001}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # SIGTERM closes the port at once, so the proxy must have dropped this pod by then.
            preStop:
              exec: {command: [sleep, "10"]}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-portal
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-portal
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-portal
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $labels | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
      from: {{ toJson .Values.networkPolicy.httpFrom }}
    - ports: [{port: 8001}]
      from:
        - podSelector:
            matchLabels: {{- $labels | nindent 14 }}
        - podSelector:
            matchLabels: {{- include "space.labels" (list . "worker") | nindent 14 }}
{{- end }}
