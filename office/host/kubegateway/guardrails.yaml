# The host applies these objects to a firm's new Kubernetes node, so that a worker who may write to dev can't affect prod.
# On a node that doesn't enforce NetworkPolicy, kubenode's firewall.nft does that job.
apiVersion: v1
kind: Namespace
metadata: {name: holdco}
---
# The baseline Pod Security level refuses pods that could reach the node. prod has it too, so an admin grant doesn't give root there.
apiVersion: v1
kind: Namespace
metadata:
  name: dev
  labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/warn: baseline}
---
apiVersion: v1
kind: Namespace
metadata:
  name: prod
  labels: {pod-security.kubernetes.io/enforce: baseline, pod-security.kubernetes.io/warn: baseline}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: holdco}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [pods, services, persistentvolumeclaims, events]}
      - {apiGroups: [networking.k8s.io, events.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [ingresses, events]}
  variables:
    - {name: kind, expression: request.kind.kind}
  validations:
    - expression: variables.kind != 'Ingress'
      message: this cluster has no Ingress; the product site is the Service named site in prod
    - expression: variables.kind != 'Service' || object.spec.type == 'ClusterIP' && !has(object.spec.externalIPs)
      message: a Service here is of type ClusterIP, without externalIPs; the product site is the one named site in prod
    - expression: variables.kind != 'Pod' || !has(object.spec.priorityClassName)
      message: a pod here has no priorityClassName, which would let it evict others
    - expression: variables.kind != 'PersistentVolumeClaim'
      message: this cluster has no lasting disk; use an emptyDir, and keep what must last in a ConfigMap or in git
    # Workers may not write events, because no quota limits their number.
    - expression: variables.kind != 'Event' || !request.userInfo.username.startsWith('system:serviceaccount:holdco:')
      message: only the cluster's own programs write events
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: holdco}
spec:
  policyName: holdco
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [dev, prod]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: holdco, namespace: prod}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: v1
kind: LimitRange
metadata: {name: holdco, namespace: dev}
spec:
  limits:
    - type: Container
      default: {memory: 128Mi, cpu: 500m, ephemeral-storage: 256Mi}
      defaultRequest: {memory: 16Mi, cpu: 10m, ephemeral-storage: 1Mi}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: holdco, namespace: dev}
spec:
  hard:
    limits.memory: DEV_MEMORY
    limits.ephemeral-storage: 2Gi
    requests.cpu: 250m
    pods: "8"
    count/pods: "50"
    count/services: "20"
    count/configmaps: "30"
    count/secrets: "30"
    count/serviceaccounts: "10"
    count/replicationcontrollers: "10"
    count/deployments.apps: "20"
    count/replicasets.apps: "100"
    count/statefulsets.apps: "10"
    count/daemonsets.apps: "10"
    count/jobs.batch: "30"
    count/cronjobs.batch: "10"
    count/horizontalpodautoscalers.autoscaling: "10"
    count/poddisruptionbudgets.policy: "10"
    count/networkpolicies.networking.k8s.io: "10"
    count/leases.coordination.k8s.io: "10"
    count/resourceclaims.resource.k8s.io: "0"
    count/resourceclaimtemplates.resource.k8s.io: "0"
