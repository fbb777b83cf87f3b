apiVersion: v1
kind: Namespace
metadata:
  name: casekin
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
# It must honour fsync and flock, as NFS 4 and CephFS do.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: data }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 2Ti } }
