{{- if .Values.ingress.enabled }}
{{- $hosts := list .Values.domain (printf "*.%s" .Values.previewDomain) -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ .Release.Name }}-portal
  labels: {{- include "space.labels" (list . "portal") | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: {{ toJson $hosts }}
      secretName: {{ required "Set ingress.tlsSecret to a certificate for both domains." .Values.ingress.tlsSecret | quote }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ $.Release.Name }}-portal, port: {name: http}}
    {{- end }}
{{- end }}
