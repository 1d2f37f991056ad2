apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/hedge/cri.sock
cgroupDriver: cgroupfs
featureGates:
  # Without it, kubelet looks for a pod's usage in the root zone's cgroups, where a zone has none.
  PodAndContainerStatsFromCRI: true
  ImageVolume: true

# With hedge-kubelet. zone-cri holds runc's pods to the root zone, less the same reserve.
systemReserved: {memory: 512Mi}
enforceNodeAllocatable: [none]

address: 10.250.0.1
healthzPort: 0
tlsCertFile: kubelet.crt
tlsPrivateKeyFile: kubelet.key
authentication:
  anonymous: {enabled: false}
  x509: {clientCAFile: ca.crt}
authorization: {mode: Webhook}

# QEMU's resolver: the cluster has no DNS server of its own.
clusterDNS: [10.0.2.3]
clusterDomain: cluster.local

# Less to do while idle, for an emulated node.
makeIPTablesUtilChains: false
nodeLeaseDurationSeconds: 400
nodeStatusUpdateFrequency: 30s
