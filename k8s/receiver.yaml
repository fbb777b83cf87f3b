apiVersion: apps/v1
kind: Deployment
metadata: { name: receiver }
spec:
  replicas: 2
  selector: { matchLabels: { app: receiver } }
  template:
    metadata: { labels: { app: receiver } }
    spec:
      containers:
        - name: casekin
          args: [serve, receiver]
          readinessProbe: { tcpSocket: { port: 11112 } }
          livenessProbe: { tcpSocket: { port: 11112 }, initialDelaySeconds: 30 }
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 4Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: receiver }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: receiver } }
---
apiVersion: v1
kind: Service
metadata: { name: receiver }
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local # Keeps each sender's address, which the receiver checks.
  selector: { app: receiver }
  ports: [{ port: 11112 }]
