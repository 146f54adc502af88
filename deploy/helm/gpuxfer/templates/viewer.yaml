{{- if .Values.viewer.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "gpuxfer.labels" . | nindent 4 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "gpuxfer.labels" . | nindent 6 }}
      app.kubernetes.io/component: viewer
  template:
    metadata:
      labels:
        {{- include "gpuxfer.labels" . | nindent 8 }}
        app.kubernetes.io/component: viewer
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
        prometheus.io/path: /latest/report.prom
    spec:
      automountServiceAccountToken: false
      {{- include "gpuxfer.pod" . | nindent 6 }}
      containers:
        - name: viewer
          {{- include "gpuxfer.container" . | nindent 10 }}
          command:
            - python3
            - -c
            - {{ .Files.Get "files/viewer.py" | quote }}
          args: ["$(POD_IP)", "8000"]
          ports:
            - {name: http, containerPort: 8000}
{{- end }}
