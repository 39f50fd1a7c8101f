apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "{{.Data}}/kubeconfig"}
hostnameOverride: node
mode: nftables
bindAddress: "{{.Address}}"
nodePortAddresses: [primary]
clusterCIDR: 10.244.0.0/16
# These settings would affect the whole kernel. Zero leaves them unchanged.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
oomScoreAdj: 0
