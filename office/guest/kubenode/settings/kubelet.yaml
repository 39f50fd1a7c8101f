apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: {{.SharesKernel}}}
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: "{{.Data}}/ca.pem"}
authorization: {mode: AlwaysAllow}
tlsCertFile: "{{.Data}}/node.pem"
tlsPrivateKeyFile: "{{.Data}}/node.key"
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
volumePluginDir: "{{.Data}}/volumes"
clusterDNS: ["{{.Address}}"]
clusterDomain: cluster.local
kubeReserved: {memory: "{{.Reserved}}"}
podPidsLimit: 512
containerLogMaxSize: 2Mi
containerLogMaxFiles: 2
# A slow image pull in dev must not delay the pulls in prod.
serializeImagePulls: false
# Never delete unused images, because a preloaded image can't be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 20Mi}
