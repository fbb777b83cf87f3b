# PostgreSQL and Redis are yours to provide. Put their addresses in secrets.env: see
# docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: casekin
resources:
  - storage.yaml
  - migration.yaml
  - receiver.yaml
  - worker.yaml
  - index.yaml
  - gateway.yaml
  - network.yaml
images:
  - name: casekin
    newTag: "0.1.0"
configMapGenerator:
  - name: casekin
    envs: [settings.env]
secretGenerator:
  - name: casekin
    envs: [secrets.env]
    options: { disableNameSuffixHash: true } # KEDA refers to it by name.
patches:
  - path: pod.yaml
    target: { kind: "Deployment|Job" }
