# Whoever can edit this decides where every sandbox pod may connect. Edits reach running pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: postern-policies
  namespace: postern
data:
  # Every pod's policy adds to this one.
  base.yaml: |
    version: 1

  # The policies that each namespace's pods may select. The first is their default.
  namespaces.yaml: |
    namespaces:
      sandboxes: [offline, python]

  offline.yaml: |
    version: 1

  python.yaml: |
    version: 1
    presets: [pypi]
