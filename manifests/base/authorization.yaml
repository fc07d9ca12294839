# Who may give which order. The API server decides alone, so this holds while Baton is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: baton-orders
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE, UPDATE, DELETE], apiGroups: [baton.dev], apiVersions: [v1alpha1], resources: [failoverorders]}
  matchConditions:
    # Baton annotates every order. Nobody can change an order's spec.
    - name: not-a-mark-by-baton
      expression: request.operation != 'UPDATE' || request.userInfo.username != 'system:serviceaccount:baton-system:baton'
    - name: not-by-the-garbage-collector
      expression: request.operation == 'CREATE' || !authorizer.group('*').resource('*').check('delete').allowed()
  variables:
    - name: spec
      expression: "request.operation == 'DELETE' ? oldObject.spec : object.spec"
    # The verb is the name of the plugin's command.
    - name: verb
      expression: "variables.spec.action == 'AcceptLoss' ? 'accept-loss' : variables.spec.action.lowerAscii()"
    - name: group
      expression: variables.spec.?group.orValue('')
  validations:
    - expression: >-
        authorizer.group('baton.dev').resource(variables.group == '' ? 'fleets' : 'failovergroups').name(variables.group).check(variables.verb).allowed()
      reason: Forbidden
      messageExpression: >-
        'user ' + request.userInfo.username + ' needs the verb "' + variables.verb + '" on ' +
        (variables.group == '' ? 'fleets.baton.dev' : 'failovergroups.baton.dev "' + variables.group + '"')
    - expression: request.operation != 'CREATE' || variables.spec.?orderedBy.orValue('') == request.userInfo.username
      messageExpression: >-
        'set spec.orderedBy to "' + request.userInfo.username + '", or give the order with kubectl baton; the webhook that fills it in did not answer'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-orders
spec: {policyName: baton-orders, validationActions: [Deny]}
---
# A pod whose guard is released runs on without a lease, so that takes the same right as forcing its group.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: baton-guard-release
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status]}
  matchConditions:
    - name: has-a-guard
      expression: oldObject.spec.?initContainers.orValue([]).exists(c, c.name == 'baton-guard')
    - name: not-by-baton
      expression: request.userInfo.username != 'system:serviceaccount:baton-system:baton'
  variables:
    # The guard obeys the first annotation. By the others, Baton decides whether a pod that has no workload keeps its guard.
    # A registry mirror may change the image on any write, as when a finished pod loses its finalizer.
    - name: changes
      expression: >-
        ['baton.dev/guard', 'baton.dev/leave', 'baton.dev/strategy', 'baton.dev/hook', 'baton.dev/workload'].filter(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key] &&
        (object.metadata.?annotations[?key].hasValue() || key == 'baton.dev/strategy')).map(key, 'annotation ' + key) +
        oldObject.spec.initContainers.filter(old, old.name.startsWith('baton-guard') && !(oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']) &&
        !object.spec.initContainers.exists(c, c.name == old.name && c.image == old.image)).map(c, 'image of container ' + c.name)
    # Unlike a label, the guard's argument cannot be changed.
    - name: group
      expression: >-
        (oldObject.spec.initContainers.filter(c, c.name == 'baton-guard')[0].?args.orValue([]).filter(a, a.startsWith('--group=')) + ['--group='])[0].substring(8)
  validations:
    - expression: >-
        size(variables.changes) == 0 || authorizer.group('baton.dev').resource('failovergroups').name(variables.group).check('force').allowed()
      reason: Forbidden
      messageExpression: >-
        'the ' + variables.changes[0] + ' can release the guard of this pod, so user ' + request.userInfo.username +
        ' needs the verb "force" on failovergroups.baton.dev "' + variables.group + '"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-guard-release
spec:
  policyName: baton-guard-release
  validationActions: [Deny]
  matchResources:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
---
# A write to status can change annotations too. Kubelets make many such writes, so only those of guarded pods are checked.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-guard-release-status
spec:
  policyName: baton-guard-release
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchLabels: {baton.dev/guarded: "true"}
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/status]}
