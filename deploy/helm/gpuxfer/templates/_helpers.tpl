{{- define "gpuxfer.image" -}}
{{ required "Set image to one that you built from gpuxfer's Containerfile." .Values.image | quote }}
{{- end }}

{{- define "gpuxfer.labels" -}}
app.kubernetes.io/name: gpuxfer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* What the pods that use the history have in common. */}}
{{- define "gpuxfer.pod" -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
volumes:
  - name: history
    persistentVolumeClaim:
      claimName: {{ .Values.history.existingClaim | default .Release.Name | quote }}
  - name: settings
    configMap: {name: {{ .Release.Name | quote }}}
  - name: tmp
    emptyDir: {}
{{- end }}

{{- define "gpuxfer.container" -}}
image: {{ include "gpuxfer.image" . }}
workingDir: /data
env:
  - {name: HOME, value: /tmp}
  - {name: GPUXFER_CONFIG, value: /etc/gpuxfer/gpuxfer.toml}
  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: history, mountPath: /data}
  - {name: settings, mountPath: /etc/gpuxfer}
  - {name: tmp, mountPath: /tmp}
{{- end }}
