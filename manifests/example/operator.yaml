# What kubectl baton needs to show the fleet and give orders; docs/monitoring.md has what doctor and roll add.
# Whoever has this role can move, pause and force every group.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: baton-operator
rules:
  - apiGroups: [baton.dev]
    resources: [fleets, failovergroups, failoverpolicies]
    verbs: [get, list, watch]
  # Each order takes the verb that is named for its command.
  - apiGroups: [baton.dev]
    resources: [failovergroups]
    verbs: [switch, pause, resume, park, reset, drill, retry, skip, force, accept-loss, rejoin]
  - apiGroups: [baton.dev]
    resources: [fleets]
    verbs: [drain, resume]
  # With this, doctor checks that the admission policies are there.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get]
  # delete withdraws an order that was never taken up, and clears finished ones.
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
  name: baton-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: baton-operator}
subjects:
  # Put your own group here.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: baton-operators}
