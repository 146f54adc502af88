# A Job that starts only on GPUs that `gpuxfer health` does not find slow or broken.
apiVersion: batch/v1
kind: Job
metadata:
  name: training
spec:
  # Kubernetes may put the next attempt on the same node, so cordon a node that fails.
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: gpuxfer
          image: registry.example.org/gpuxfer:0.1.0
          # Only exit statuses 1 and 3 are verdicts against the node. Any other lets the job run.
          command: [sh, -c, 'gpuxfer health; case $? in 1 | 3) exit 1 ;; esac']
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # With as many GPUs as the job has, it is given the very same ones.
          resources:
            limits: {nvidia.com/gpu: 2}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: nccl-shm, mountPath: /dev/shm}
      containers:
        - name: training
          image: registry.example.org/training
          resources:
            limits: {nvidia.com/gpu: 2}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: nccl-shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
