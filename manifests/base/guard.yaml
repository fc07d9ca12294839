# Where guards ask whether their pods may run. Only gossip answers, so a replica
# counts even while its webhook is unready or it is shutting down.
apiVersion: v1
kind: Service
metadata:
  name: baton-guard
  namespace: baton-system
spec:
  selector: {app.kubernetes.io/name: baton}
  publishNotReadyAddresses: true
  ports:
    - {name: guard, protocol: UDP, port: 7948, targetPort: 7948}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton-guard
rules:
  # Creating rehearsal pods, labelling members' pods, and removing their scheduling gates and releasing their guards.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, patch]
  # Replacing pods that have no guard.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Fitting guards to a namespace.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
  # Judging, in a rehearsal, what cannot be tried out: claims, NetworkPolicies, and whether nodes are added on demand.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [list]
  # Noticing that Baton is being removed.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [baton-system]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: baton-guard
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: baton-guard}
subjects:
  - {kind: ServiceAccount, name: baton, namespace: baton-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: baton-guard
  namespace: baton-system
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [baton-guard]
    verbs: [list, watch]
  # Baton's own copy of the key that guards trust, which outlives cert-manager's Secret.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [baton-guard-key]
    verbs: [get, create, patch]
  # What an upgrade found and must not stop.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [baton-allowances]
    verbs: [list, watch, create, patch]
  # Where an earlier release found that guards do not start.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [baton-canaries]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: baton-guard
  namespace: baton-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: baton-guard}
subjects:
  - {kind: ServiceAccount, name: baton, namespace: baton-system}
