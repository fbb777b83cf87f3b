apiVersion: apps/v1
kind: Deployment
metadata: { name: gateway }
spec:
  replicas: 2
  selector: { matchLabels: { app: gateway } }
  template:
    metadata: { labels: { app: gateway } }
    spec:
      containers:
        - name: casekin
          args: [serve, gateway]
          startupProbe: { httpGet: { path: /health/live, port: 8400 }, failureThreshold: 12 }
          readinessProbe: { httpGet: { path: /health/ready, port: 8400 }, timeoutSeconds: 6 }
          livenessProbe: { httpGet: { path: /health/live, port: 8400 }, timeoutSeconds: 20 }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 4Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: gateway }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: gateway } }
---
apiVersion: v1
kind: Service
metadata: { name: gateway }
spec:
  selector: { app: gateway }
  ports: [{ port: 8400 }]
---
# Turn off the ingress controller's access log for this host: addresses can hold accession numbers.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: { name: gateway }
spec:
  ingressClassName: nginx # Your controller's.
  tls: [{ hosts: [casekin.example.org], secretName: casekin-tls }]
  rules:
    - host: casekin.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: gateway, port: { number: 8400 } } }
