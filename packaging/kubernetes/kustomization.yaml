apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - policies.yaml
  - daemonset.yaml
  - runtimeclass.yaml
  - admission.yaml
images:
  - name: postern
    newName: localhost/postern  # where you pushed the image
    newTag: 0.1.0
