# What a team needs to show the fleet, and to give everyday orders for its own groups.
# Copy it for each team. An operator can also drain, force, accept-loss and rejoin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton-team-payments
rules:
  # Put the team's groups here.
  - apiGroups: [baton.dev]
    resources: [failovergroups]
    resourceNames: [payments]
    verbs: [switch, pause, resume, park, reset, drill, retry, skip]
  - apiGroups: [baton.dev]
    resources: [fleets, failovergroups, failoverpolicies]
    verbs: [get, list, watch]
  # Creating or deleting an order also takes its verb above.
  - apiGroups: [baton.dev]
    resources: [failoverorders]
    verbs: [get, list, watch, create, delete]
  # Its renewals show that a status is current.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [baton-speaker]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: baton-team-payments
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: baton-team-payments}
subjects:
  # Put the team here.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: payments-team}
