# In a namespace labelled postern/required=true, no pod can do without Postern.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-required
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: containers
      expression: object.spec.containers + object.spec.?initContainers.orValue([])
    - name: handlers
      expression: >-
        variables.containers.map(c, [
          c.?livenessProbe, c.?readinessProbe, c.?startupProbe,
          c.?lifecycle.?postStart, c.?lifecycle.?preStop])
  validations:
    - expression: object.spec.?runtimeClassName.orValue('') == 'postern'
      message: "pods in this namespace need runtimeClassName: postern"
    - expression: "!object.spec.?hostNetwork.orValue(false)"
      message: hostNetwork would go round Postern
    # The kubelet makes these calls from the node, to any host that the pod names.
    - expression: >-
        variables.handlers.all(list, list.all(h,
          !h.?httpGet.hasValue() && !h.?tcpSocket.hasValue() && !h.?grpc.hasValue()))
      message: the node cannot reach a pod behind Postern; use exec for probes and hooks
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern-required
spec:
  policyName: postern-required
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels: {postern/required: "true"}
