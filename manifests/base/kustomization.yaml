# Baton without its certificates. manifests/example shows a whole installation.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs: {app.kubernetes.io/name: baton}
resources:
  - crds
  - namespace.yaml
  - rbac.yaml
  - authorization.yaml
  - confinement.yaml
  - priority.yaml
  - deployment.yaml
  - mesh.yaml
  - webhook.yaml
  - network.yaml
  - guard.yaml
