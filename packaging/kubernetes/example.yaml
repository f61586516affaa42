# A namespace for sandboxes, and a pod in it. Not part of the installation.
apiVersion: v1
kind: Namespace
metadata:
  name: sandboxes
  labels:
    postern/required: "true"
    # No privileged containers, host paths or host namespaces, each of which is a way out.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: Pod
metadata:
  name: example
  namespace: sandboxes
  annotations:
    postern/policy: python
spec:
  runtimeClassName: postern
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  # With the cluster's search list, each look-up would first be refused, and logged, three times.
  dnsPolicy: None
  dnsConfig:
    nameservers: [198.18.0.1]
  containers:
    - name: job
      image: docker.io/curlimages/curl:8.10.1
      command:
        - sh
        - -c
        - |
          curl -sS https://pypi.org/simple/pip/ | head -n 5
          curl -sS https://example.com/ || true
      env:
        - {name: SSL_CERT_FILE, value: /run/postern/ca-bundle.pem}
        - {name: CURL_CA_BUNDLE, value: /run/postern/ca-bundle.pem}
        - {name: REQUESTS_CA_BUNDLE, value: /run/postern/ca-bundle.pem}
        - {name: GIT_SSL_CAINFO, value: /run/postern/ca-bundle.pem}
        - {name: NODE_EXTRA_CA_CERTS, value: /run/postern/ca-bundle.pem}
      volumeMounts:
        - {name: trust, mountPath: /run/postern, readOnly: true}
  volumes:
    - name: trust
      configMap: {name: postern-trust}
