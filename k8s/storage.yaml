apiVersion: v1
kind: Namespace
metadata:
  name: casekin
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
# It must honour fsync and flock, as NFS 4 and CephFS do. User 10001 must own its root: Kubernetes
# does not change the owner of a ReadWriteMany volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: data }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 2Ti } }
