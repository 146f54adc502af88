{{- range $suffix, $schedule := dict "" .Values.schedule "-network" .Values.networkSchedule }}
{{- if $schedule }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ print $.Release.Name $suffix | quote }}
  labels: {{- include "gpuxfer.labels" $ | nindent 4 }}
spec:
  schedule: {{ $schedule | quote }}
  timeZone: {{ $.Values.timeZone | quote }}
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A Job that fails has found a bad node, and trying again would hide that.
      backoffLimit: 0
      template:
        metadata:
          labels: {{- include "gpuxfer.labels" $ | nindent 12 }}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $.Release.Name | quote }}
          # It needs the time to delete its Jobs and to write what has come in.
          terminationGracePeriodSeconds: 300
          {{- include "gpuxfer.pod" $ | nindent 10 }}
          {{- if $.Values.viewer.enabled }}
          # Only pods on one node can share the volume.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels:
                      app.kubernetes.io/instance: {{ $.Release.Name | quote }}
                      app.kubernetes.io/component: viewer
          {{- end }}
          containers:
            - name: fleet
              {{- include "gpuxfer.container" $ | nindent 14 }}
              command: [gpuxfer]
              args:
                - fleet
                - --kubernetes
                {{- if $suffix }}
                - --network
                - --results=pairs
                - --output=latest/network
                {{- else }}
                - --fresh
                - --results=sweeps
                - --output=latest
                {{- end }}
                {{- if $.Values.keep }}
                - --keep={{ int $.Values.keep }}
                {{- end }}
                - --pod-spec=/etc/gpuxfer/pod-spec.yaml
                {{- range $flag, $value := dict "image" $.Values.image "selector" $.Values.selector "gpu-resource" $.Values.gpuResource "profile" $.Values.profile "wait" $.Values.wait "time-limit" $.Values.timeLimit }}
                - {{ printf "--%s=%s" $flag $value | quote }}
                {{- end }}
                {{- range $.Values.extraArgs }}
                - {{ quote . }}
                {{- end }}
{{- end }}
{{- end }}
