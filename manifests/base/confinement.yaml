# What Baton's ServiceAccount may write. RBAC grants whole objects, and these policies narrow that to fields.
#
# The two policies on fields compare the old and the new object one map at a time. Each entry of the variable
# maps has such a map, before and after, and the keys that may differ in it. An error in either policy lets
# the write through, as a write may be a stop. No policy matches the deletion of a pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: baton-fields
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, replicasets, daemonsets]}
      - {operations: [UPDATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs, cronjobs/status, jobs, jobs/status]}
      - {operations: [UPDATE], apiGroups: [keda.sh], apiVersions: ["*"], resources: [scaledobjects, scaledjobs]}
      - {operations: [UPDATE], apiGroups: [argoproj.io], apiVersions: ["*"], resources: [rollouts, rollouts/status, cronworkflows, cronworkflows/status]}
      - {operations: [UPDATE], apiGroups: [postgresql.cnpg.io], apiVersions: ["*"], resources: [clusters]}
  matchConditions:
    - name: by-baton
      expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton'
  variables:
    - name: kind
      expression: request.resource.resource
    - name: specFields
      expression: >-
        {'deployments': ['replicas'], 'statefulsets': ['replicas'], 'replicasets': ['replicas'], 'rollouts': ['replicas'], 'daemonsets': ['template'],
        'cronjobs': ['suspend'], 'cronworkflows': ['suspend'], 'jobs': ['suspend', 'activeDeadlineSeconds'],
        'clusters': ['replica', 'postgresql'], 'pods': ['schedulingGates']}[?variables.kind].orValue([])
    # The API server itself counts a DaemonSet's templates in an annotation.
    - name: annotations
      expression: >-
        ['baton.dev/parked'] + {'daemonsets': ['deprecated.daemonset.template.generation'], 'jobs': ['baton.dev/stopped-unstarted'],
        'scaledobjects': ['autoscaling.keda.sh/paused-replicas'], 'scaledjobs': ['autoscaling.keda.sh/paused'],
        'clusters': ['baton.dev/role', 'cnpg.io/fencedInstances', 'cnpg.io/hibernation'],
        'pods': ['baton.dev/workload', 'baton.dev/held', 'baton.dev/guard']}[?variables.kind].orValue([])
    # CloudNativePG's own webhook changes archive_mode with the role, and refuses a Cluster without that change.
    - name: maps
      expression: >-
        [{'path': dyn('spec.'), 'old': oldObject.?spec.orValue({}), 'new': object.?spec.orValue({}), 'may': dyn(variables.specFields)},
        {'path': dyn('metadata.'), 'old': dyn(oldObject.metadata), 'new': dyn(object.metadata), 'may': dyn(['annotations', 'labels', 'generation', 'managedFields'])},
        {'path': dyn('annotation '), 'old': dyn(oldObject.metadata.?annotations.orValue({})), 'new': dyn(object.metadata.?annotations.orValue({})), 'may': dyn(variables.annotations)},
        {'path': dyn('label '), 'old': dyn(oldObject.metadata.?labels.orValue({})), 'new': dyn(object.metadata.?labels.orValue({})), 'may': dyn(['baton.dev/member-of'])}] +
        (variables.kind != 'daemonsets' ? [] : [[dyn(oldObject).spec.template, dyn(object).spec.template]].map(t, [
        {'path': dyn('spec.template.'), 'old': t[0], 'new': t[1], 'may': dyn(['spec'])},
        {'path': dyn('spec.template.spec.'), 'old': t[0].spec, 'new': t[1].spec, 'may': dyn(['nodeSelector'])},
        {'path': dyn('node selector '), 'old': t[0].spec.?nodeSelector.orValue({}), 'new': t[1].spec.?nodeSelector.orValue({}), 'may': dyn(['baton.dev/parked'])}])[0]) +
        (variables.kind != 'clusters' ? [] : [[oldObject, object].map(o, dyn(o).spec.?postgresql.orValue({}))].map(p, [
        {'path': dyn('spec.postgresql.'), 'old': p[0], 'new': p[1], 'may': dyn(['parameters'])},
        {'path': dyn('parameter '), 'old': p[0].?parameters.orValue({}), 'new': p[1].?parameters.orValue({}), 'may': dyn(['archive_mode'])}])[0])
    # The test of size comes first, so that no request can exhaust CEL's budget with keys of its own.
    - name: refused
      expression: >-
        variables.maps.map(m, (size(m.new) > size(m.old) + size(m.may) + 8 ? ['*'] :
        m.new.filter(k, !(k in m.may) && (!(k in m.old) || m.old[k] != m.new[k])) + m.old.filter(k, !(k in m.may) && !(k in m.new)))
        .map(k, m.path + k)).filter(keys, size(keys) > 0)
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      messageExpression: "'Baton may not change ' + variables.refused[0][0]"
    - expression: >-
        variables.kind != 'pods' ||
        dyn(oldObject).spec.?schedulingGates.orValue([]).all(g, g.name == 'baton.dev/standby' || g in dyn(object).spec.?schedulingGates.orValue([]))
      reason: Forbidden
      message: Baton may not remove a scheduling gate but its own
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-fields
spec: {policyName: baton-fields, validationActions: [Deny]}
---
# The API server evaluates this once for each FailoverKind, which names the fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: baton-declared-fields
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: baton.dev/v1alpha1, kind: FailoverKind}
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    # No FailoverKind can be in these groups, and they have most of a cluster's writes.
    excludeResourceRules:
      - {operations: [UPDATE], apiGroups: ["", apps, autoscaling, batch, baton.dev, coordination.k8s.io, discovery.k8s.io, events.k8s.io], apiVersions: ["*"], resources: ["*"]}
  matchConditions:
    - name: by-baton
      expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton'
    - name: of-this-kind
      expression: params.metadata.name == request.resource.resource + '.' + request.resource.group
  variables:
    - name: pointers
      expression: >-
        ['/status', '/metadata/generation', '/metadata/managedFields', '/metadata/labels/baton.dev~1member-of'] + (has(params.spec.field)
        ? ['/metadata/annotations/baton.dev~1parked', string(params.spec.field)]
        : ['/metadata/annotations/baton.dev~1role'] + (params.spec.roles.active.set + params.spec.roles.standby.set + params.spec.roles.fenced.set).map(f, string(f.field))) +
        params.spec.?operatorFields.orValue([]).map(f, string(f))
    - name: paths
      expression: variables.pointers.map(p, p.split('/').map(step, step.replace('~1', '/').replace('~0', '~')))
    # CEL has no recursion, so this follows a pointer for six steps. Anything below that may change.
    - name: levels
      expression: >-
        variables.paths.map(p, [1, 2, 3, 4, 5, 6].filter(depth, depth < size(p)).map(depth, [[oldObject, object].map(o, dyn(
        depth == 1 ? o : depth == 2 ? o[?p[1]].orValue({}) : depth == 3 ? o[?p[1]][?p[2]].orValue({}) : depth == 4 ? o[?p[1]][?p[2]][?p[3]].orValue({}) :
        depth == 5 ? o[?p[1]][?p[2]][?p[3]][?p[4]].orValue({}) : o[?p[1]][?p[2]][?p[3]][?p[4]][?p[5]].orValue({})))].map(both, {
        'path': dyn([1, 2, 3, 4, 5].filter(i, i < depth).map(i, p[i] + '.').join('')), 'old': both[0], 'new': both[1],
        'may': dyn(variables.paths.filter(q, depth < size(q) && [1, 2, 3, 4, 5].all(i, i >= depth || q[i] == p[i])).map(q, q[depth]))})[0]))
    # When Baton adds a field's parent, the API server may fill in the parent's other fields with their defaults.
    - name: refused
      expression: >-
        variables.levels.map(maps, maps.filter(m, size(m.old) > 0 || !m.path.startsWith('spec.')).map(m, (size(m.new) > size(m.old) + size(m.may) + 8 ? ['*'] :
        m.new.filter(k, !(k in m.may) && (!(k in m.old) || m.old[k] != m.new[k])) + m.old.filter(k, !(k in m.may) && !(k in m.new)))
        .map(k, m.path + k)).filter(keys, size(keys) > 0)).filter(maps, size(maps) > 0)
  validations:
    - expression: size(variables.refused) == 0
      reason: Forbidden
      messageExpression: "'Baton may not change ' + variables.refused[0][0][0]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-declared-fields
spec:
  policyName: baton-declared-fields
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
# Baton creates only rehearsal pods and probe pods. A dry run creates nothing, and a rehearsal makes one of the workload's own pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: baton-pods
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: by-baton
      expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton' && !request.dryRun
  variables:
    - name: containers
      expression: dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers
    - name: volumes
      expression: object.spec.?volumes.orValue([])
    - name: mounted
      expression: variables.volumes.filter(v, variables.containers.exists(c, c.?volumeMounts.orValue([]).exists(m, m.name == v.name)))
  validations:
    - expression: object.metadata.?labels[?'baton.dev/rehearsal'].hasValue() && !('app.kubernetes.io/name' in object.metadata.labels && request.namespace == 'baton-system')
      reason: Forbidden
      message: Baton may create only rehearsal pods
    # /guard is in Baton's image, as the policy baton-pod-image checks. Any other image gets a copy through an emptyDir. No other mount may hide either.
    - expression: >-
        variables.containers.all(c, c.?command[?0].orValue('') == '/guard' && c.?volumeMounts.orValue([]).all(m, m.mountPath.matches('^(/[^/.][^/]*){2,}$')) ||
        c.?command[?0].orValue('') == '/baton-guard/bin/guard' &&
        variables.volumes.exists(v, v.name == 'baton-guard-install' && has(v.emptyDir)) &&
        c.?volumeMounts.orValue([]).filter(m, m.mountPath.matches('baton-guard[./]*(bin|$)|/[.][.](/|$)')).map(m,
        m.name == 'baton-guard-install' && m.mountPath == '/baton-guard/bin' && m.?readOnly.orValue(false) && !has(m.subPath) && !has(m.subPathExpr)) == [true])
      reason: Forbidden
      message: a pod that Baton creates may run only Baton's program
    - expression: >-
        variables.containers.all(c, [c.?startupProbe, c.?readinessProbe, c.?livenessProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop]
        .all(hook, !hook.hasValue() || hook.value().?exec.?command[?0].orValue('') == c.command[0]))
      reason: Forbidden
      message: the probes and hooks of a pod that Baton creates may run only Baton's program
    # The guard's own downwardAPI volume, and a token that a platform adds and no container mounts, do no harm.
    - expression: >-
        !object.spec.?automountServiceAccountToken.orValue(true) && variables.mounted.all(v,
        has(v.emptyDir) || has(v.configMap) || has(v.secret) || has(v.downwardAPI) || has(v.image) ||
        has(v.projected) && v.projected.?sources.orValue([]).all(s, !has(s.serviceAccountToken) && !has(s.podCertificate)))
      reason: Forbidden
      message: a pod that Baton creates gets no token, no claim and nothing of its node
    - expression: >-
        !object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false) && variables.containers.all(c,
        !c.?securityContext.?privileged.orValue(false) && c.?securityContext.?capabilities.?add.orValue([]).all(added, added == 'KILL'))
      reason: Forbidden
      message: a pod that Baton creates gets no privilege
    - expression: >-
        request.namespace != 'baton-system' ||
        !variables.mounted.exists(v, has(v.secret) || has(v.projected)) && variables.containers.all(c, !has(c.envFrom) && !c.?env.orValue([]).exists(e, e.?valueFrom.?secretKeyRef.hasValue()))
      reason: Forbidden
      message: a pod that Baton creates may not read Baton's own Secrets
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-pods
spec: {policyName: baton-pods, validationActions: [Deny]}
---
# The API server evaluates this once for each of Baton's own pods, which have its image as any mirror has rewritten it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: baton-pod-image
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: baton.dev/rehearsal, operator: Exists}
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: by-baton
      expression: request.userInfo.username == 'system:serviceaccount:baton-system:baton' && !request.dryRun
    # A token names its pod. The others may have another image, as during an upgrade.
    - name: the-pod-that-asks
      expression: params.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([string(params.metadata.name)])
  validations:
    - expression: >-
        (dyn(object).spec.?initContainers.orValue([]) + dyn(object).spec.containers).all(c,
        c.?command[?0].orValue('') != '/guard' || params.spec.containers.exists(own, own.name == 'webhook' && own.image == c.image))
      reason: Forbidden
      message: a pod that Baton creates must take Baton's program from Baton's own image
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: baton-pod-image
spec:
  policyName: baton-pod-image
  validationActions: [Deny]
  paramRef:
    namespace: baton-system
    selector:
      matchLabels: {app.kubernetes.io/name: baton}
    parameterNotFoundAction: Deny
