apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: nothing-by-default }
spec:
  # Casekin's own pods only, so that a database in this namespace stays reachable.
  podSelector:
    matchExpressions:
      - { key: app, operator: In, values: [gateway, index, migrate, receiver, worker] }
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: index-from-gateway }
spec:
  podSelector: { matchLabels: { app: index } }
  ingress:
    - from: [{ podSelector: { matchLabels: { app: gateway } } }]
      ports: [{ port: 8401 }]
---
# Give this label to the namespaces of the ingress controller and of Prometheus.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: gateway-from-ingress }
spec:
  podSelector: { matchLabels: { app: gateway } }
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { casekin-gateway: allowed } } }]
      ports: [{ port: 8400 }]
---
# The receiver checks each sender's title and network itself.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: receiver-from-scanners }
spec:
  podSelector: { matchLabels: { app: receiver } }
  ingress:
    - ports: [{ port: 11112 }]
