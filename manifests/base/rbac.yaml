apiVersion: v1
kind: ServiceAccount
metadata:
  name: baton
  namespace: baton-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton
rules:
  - apiGroups: [baton.dev]
    resources: [fleets, failovergroups, failoverpolicies, failoverorders]
    verbs: [get, list, watch]
  - apiGroups: [baton.dev]
    resources: [fleets/status, failovergroups/status, failoverpolicies/status, failoverorders/status]
    verbs: [update, patch]
  # An order is marked when it is accepted, so that a restored copy is not carried out again.
  # Scheduled drills are created, and old drills deleted.
  - apiGroups: [baton.dev]
    resources: [failoverorders]
    verbs: [patch, create, delete]
  - apiGroups: [baton.dev]
    resources: [failovergroups]
    verbs: [drill]
  # The health checks of nodes and pods read these.
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: baton
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: baton}
subjects:
  - {kind: ServiceAccount, name: baton, namespace: baton-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: baton
  namespace: baton-system
rules:
  # The store of votes. RBAC cannot limit create to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [baton-store]
    verbs: [get, list, watch, update]
  # The leader's Lease, and one for each replica.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: baton
  namespace: baton-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: baton}
subjects:
  - {kind: ServiceAccount, name: baton, namespace: baton-system}
