apiVersion: apps/v1
kind: Deployment
metadata: { name: index }
spec:
  replicas: 2
  selector: { matchLabels: { app: index } }
  template:
    metadata: { labels: { app: index } }
    spec:
      containers:
        - name: casekin
          args: [serve, index]
          env: [{ name: CASEKIN_INDEX_HOST, value: 0.0.0.0 }]
          startupProbe: { httpGet: { path: /health, port: 8401 }, failureThreshold: 60 }
          readinessProbe: { httpGet: { path: /health, port: 8401 }, timeoutSeconds: 5 }
          livenessProbe: { httpGet: { path: /health, port: 8401 }, timeoutSeconds: 20 }
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 6Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: index }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: index } }
---
apiVersion: v1
kind: Service
metadata: { name: index }
spec:
  selector: { app: index }
  ports: [{ port: 8401 }]
