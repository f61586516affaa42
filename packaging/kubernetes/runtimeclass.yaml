apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: postern
handler: postern  # see containerd.toml
scheduling:
  nodeSelector:
    postern/node: "true"
