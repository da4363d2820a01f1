{{/* Takes a list: the root context and a component. */}}
{{- define "space.labels" -}}
app.kubernetes.io/name: space-portal
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "space.image" -}}
{{ required "Set image to the one that you built from deploy/Containerfile." .Values.image | quote }}
{{- end }}

{{- define "space.pod" -}}
automountServiceAccountToken: false
{{ include "space.anyPod" . }}
{{- end }}

{{- define "space.anyPod" -}}
{{- /* A Service named `space` would set SPACE_PORT to a URL. */ -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "space.env" -}}
{{- range $name, $value := . }}
{{- /* Helm reads numbers as floats, which toJson prints without an exponent. */}}
- {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
{{- end }}
{{- end }}

{{/* For the pods that hold the fleet's secrets. */}}
{{- define "space.fleetPod" -}}
{{ include "space.pod" . }}
securityContext: {fsGroup: 10001}
volumes:
  - {name: tmp, emptyDir: {}}
  - name: keys
    secret:
      secretName: {{ required "Set keysSecret to a Secret with root-key and signing-key." .Values.keysSecret | quote }}
      defaultMode: 288 # 0440: the portal refuses keys that everyone can read.
{{- end }}

{{- define "space.fleetContainer" -}}
image: {{ include "space.image" . }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: keys, mountPath: /secrets, readOnly: true}
envFrom:
  - secretRef:
      name: {{ required "Set settingsSecret to a Secret with DATABASE_URL, REDIS_URL and SPACE_STORE_URL." .Values.settingsSecret | quote }}
env:
  {{- $own := dict
    "SPACE_PUBLIC_URL" (printf "https://%s" (required "Set domain, such as space.example.com." .Values.domain))
    "SPACE_PREVIEW_DOMAIN" (required "Set previewDomain, such as previews.example.net." .Values.previewDomain)
    "SPACE_TRUSTED_PROXIES" (required "Set trustedProxies to the ingress controller's addresses." (join "," .Values.trustedProxies))
    "SPACE_SECRETS_DIR" "/secrets"
    "SPACE_CACHE_DIR" "/tmp/cache"
    "SPACE_RELAY_ADDRESS" ":8001"
    "SPACE_STOP_SECONDS" .Values.portal.stopSeconds
  }}
  {{- range $name, $_ := .Values.env }}
  {{- if hasKey $own $name }}{{ fail (printf "The chart sets %s. Take it out of env." $name) }}{{ end }}
  {{- end }}
  {{- include "space.env" (merge $own .Values.env) | trim | nindent 2 }}
{{- end }}

{{- define "space.confined" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "space.privileged" -}}
securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
{{- end }}
