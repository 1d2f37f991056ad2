apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /var/lib/hedge-cluster/kube-proxy.kubeconfig}
clusterCIDR: 10.244.0.0/24,fd00:10:244::/64
healthzBindAddress: 127.0.0.1:10256
# This mode starts no program while nothing changes.
mode: nftables
nftables: {syncPeriod: 1h}
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
