{{- if .Values.node.replicas }}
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
  # A pod's sandboxes end with it, so an upgrade replaces none. Drain each, then delete it.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "space.pod" . | nindent 6 }}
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
          {{- include "space.privileged" . | nindent 10 }}
          resources: {{ toJson .Values.node.resources }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- include "space.env" .Values.node.env | trim | nindent 12 }}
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
