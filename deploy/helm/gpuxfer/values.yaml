# The image that you built from the Containerfile. None is published.
image: ""
imagePullSecrets: []

schedule: "23 2 * * *"
# When to test the nodes in pairs with `fleet --network`, if at all. Keep it clear of `schedule`.
networkSchedule: ""
timeZone: Etc/UTC
# How many sweeps of each kind the volume keeps. 0 keeps them all.
keep: 90

# A label selector for the nodes. Nodes without GPUs are always left out.
selector: ""
gpuResource: nvidia.com/gpu
profile: default
# How long a check waits for GPUs that other pods hold, and how long it may then run.
wait: 1h
timeLimit: 30m
# More options for `gpuxfer fleet`.
extraArgs: []

# Additions to the spec of each check's pod, such as tolerations or a runtimeClassName.
podSpec: {}
# The text of gpuxfer.toml: expectations, tolerances and waivers.
config: ""

# The volume holds the sweeps, the baselines and the latest report. Uninstalling keeps it.
history:
  size: 20Gi
  storageClassName: ""
  existingClaim: ""

# A pod that serves the latest metrics to Prometheus. The other files are reached only with
# `kubectl port-forward` and `kubectl exec`.
viewer:
  enabled: false
