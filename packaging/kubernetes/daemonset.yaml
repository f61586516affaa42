apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: postern
  namespace: postern
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: postern}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postern}
    spec:
      nodeSelector:
        postern/node: "true"
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      # The control socket answers only its own network namespace; the plugin runs in the node's.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      initContainers:
        - name: install
          image: postern
          command:
            - sh
            - -ec
            - |
              put() { cp "$1" "$2/.postern-new"; mv -f "$2/.postern-new" "$2/${1##*/}"; }
              put /usr/libexec/cni/postern-cni /node/bin
              put /usr/share/postern/10-postern.conflist /node/networks
          securityContext:
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cni-bin, mountPath: /node/bin}
            - {name: cni-networks, mountPath: /node/networks}
      containers:
        - name: postern
          image: postern
          args:
            - serve
            - --policy=/etc/postern/policies/base.yaml
            - --cluster=/etc/postern/policies
            - --ca=/etc/postern/ca
            - --control=/run/postern/control.sock
            - --state=/run/postern/state
            - --metrics=127.0.0.1:9753
            - --workers=2
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 9753, path: /healthz}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN         # make gateways, and enter pods' network namespaces
                - NET_ADMIN         # links, routes and rules
                - NET_BIND_SERVICE  # port 53 in a gateway
                - SETUID            # these three let a proxy or a monitor give up root
                - SETGID
                - SETPCAP
                - KILL              # end a proxy or a monitor
          volumeMounts:
            - {name: policies, mountPath: /etc/postern/policies, readOnly: true}
            - {name: ca, mountPath: /etc/postern/ca, readOnly: true}
            - {name: secrets, mountPath: /etc/postern/secrets, readOnly: true}
            - {name: run, mountPath: /run/postern}
            - {name: netns, mountPath: /var/run/netns, mountPropagation: HostToContainer}
      volumes:
        - name: policies
          configMap: {name: postern-policies}
        - name: ca
          secret: {secretName: postern-ca, defaultMode: 0400}
        - name: secrets
          secret: {secretName: postern-secrets, defaultMode: 0400, optional: true}
        - name: run
          hostPath: {path: /run/postern, type: DirectoryOrCreate}
        - name: netns
          hostPath: {path: /var/run/netns, type: DirectoryOrCreate}
        - name: cni-bin
          hostPath: {path: /opt/cni/bin, type: Directory}
        - name: cni-networks
          hostPath: {path: /etc/cni/postern.d, type: DirectoryOrCreate}
