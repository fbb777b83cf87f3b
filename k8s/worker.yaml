apiVersion: apps/v1
kind: Deployment
metadata: { name: worker }
spec:
  selector: { matchLabels: { app: worker } }
  template:
    metadata: { labels: { app: worker } }
    spec:
      terminationGracePeriodSeconds: 300 # On SIGTERM, it finishes its study.
      containers:
        - name: casekin
          args: [serve, worker]
          livenessProbe:
            exec: { command: [casekin, probe, worker] }
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: worker }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: worker } }
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: { name: database }
spec:
  secretTargetRef: [{ parameter: connection, name: casekin, key: CASEKIN_DATABASE_URL }]
---
# Running studies count too, or a busy worker would look idle and be scaled away.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: worker }
spec:
  scaleTargetRef: { name: worker }
  minReplicaCount: 1
  maxReplicaCount: 16
  triggers:
    - type: postgresql
      authenticationRef: { name: database }
      metadata:
        query: SELECT count(*) FROM studies WHERE status IN ('queued', 'processing')
        targetQueryValue: "4"
