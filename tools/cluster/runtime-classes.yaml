apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: hedge
handler: hedge
# A zone's kernel and zone-init: kubernetes.memory_overhead in hedge.yaml.
overhead:
  podFixed:
    memory: 64Mi
scheduling:
  nodeSelector:
    hedge/zones: "true"
---
# The same, for manifests that were written for Edera.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: edera
handler: edera
overhead:
  podFixed:
    memory: 64Mi
scheduling:
  nodeSelector:
    hedge/zones: "true"
