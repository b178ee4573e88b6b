# What jobs.yaml and tfjob.yaml both need.

# Empty, so that no token is ever published. Pods wait until it has one:
#   kubectl patch secret dtf-token --patch "{\"stringData\": {\"token\": \"$(openssl rand -hex 32)\"}}"
apiVersion: v1
kind: Secret
metadata:
  name: dtf-token
---
# Each task writes its own part of a checkpoint, so all must see the same files.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dtf-shared
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Gi
