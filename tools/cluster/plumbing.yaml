# The `kubernetes` Service leads to kube-api.socket in the root zone.
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kubernetes
  namespace: default
  labels:
    kubernetes.io/service-name: kubernetes
addressType: IPv4
endpoints:
  - addresses: [10.250.0.1]
ports:
  - {name: https, port: 6443, protocol: TCP}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: api-server-to-kubelet
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kube-apiserver}
---
# That role leaves out kubelet's checkpoints.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: checkpoints
rules:
  - {apiGroups: [""], resources: [nodes/checkpoint], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: api-server-to-checkpoints
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: checkpoints}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: kube-apiserver}
