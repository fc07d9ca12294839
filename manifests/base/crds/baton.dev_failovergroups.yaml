---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: failovergroups.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: FailoverGroup
    listKind: FailoverGroupList
    plural: failovergroups
    shortNames:
    - fg
    singular: failovergroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.activeNames
      name: Active
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.since
      name: Since
      type: date
    - jsonPath: .status.term
      name: Term
      priority: 1
      type: integer
    - jsonPath: .status.reason
      name: Why
      type: string
    - jsonPath: .status.blocked
      name: Blocked
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FailoverGroup is a set of workloads that run in the same cluster and move
          together. A workload joins with the label baton.dev/group.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: FailoverGroupSpec says where a group may run and when it
              moves.
            properties:
              checks:
                description: |-
                  Checks say whether a cluster is healthy. The checks apiserver, nodes and
                  pods run too, unless an entry has their name.
                items:
                  description: Check is one thing that a cluster tests about itself.
                  properties:
                    apiserver:
                      description: APIServerCheck asks the API server's /readyz.
                      type: object
                    clusters:
                      description: |-
                        Clusters limits this entry to some clusters. It wins there over an entry
                        of the same name that lists none.
                      items:
                        description: MemberName names a cluster or a witness.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                    disabled:
                      description: Disabled turns off the check of this name.
                      type: boolean
                    failureThreshold:
                      description: 'FailureThreshold is how many runs in a row must
                        fail before the check does. Default: 3.'
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    http:
                      description: HTTPCheck sends a GET, and passes on a 2xx answer.
                      properties:
                        secret:
                          description: |-
                            Secret names a Secret in Baton's namespace that holds credentials or a CA.
                            It needs the label baton.dev/check-credentials=true and the key host.
                          maxLength: 253
                          type: string
                        unreachable:
                          description: 'Unreachable is the result when no answer comes.
                            Default: Unknown.'
                          enum:
                          - Unknown
                          - Fail
                          type: string
                        url:
                          description: URL may hold ${cluster}, which stands for the
                            cluster's name.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http or https URL with no space, user
                              name or password; credentials belong in a Secret
                            rule: self.matches('^https?://[^/?#@ ]+([/?][^ ]*)?$')
                      required:
                      - url
                      type: object
                    interval:
                      description: 'Interval is the time between runs. Default: 5s.'
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration from 100ms to 1h
                        rule: duration(self) >= duration('100ms') && duration(self)
                          <= duration('1h')
                    name:
                      description: |-
                        Name is how policies and status refer to the check. The names apiserver,
                        nodes and pods replace the default checks.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-_a-z0-9]*[a-z0-9])?$
                      type: string
                    nodes:
                      description: NodesCheck counts Ready nodes. With no minimum
                        it needs one.
                      properties:
                        minPercent:
                          description: MinPercent is the least share of the nodes
                            that are Ready.
                          format: int32
                          maximum: 100
                          minimum: 1
                          type: integer
                        minReady:
                          description: MinReady is the least number of Ready nodes.
                          format: int32
                          minimum: 1
                          type: integer
                        selector:
                          description: Selector limits the nodes that count.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    onFailure:
                      description: |-
                        OnFailure is what a failure makes the cluster. Ignore leaves the result to
                        the policy. Default: Unfit for apiserver, and otherwise Unhealthy.
                      enum:
                      - Unhealthy
                      - Unfit
                      - Ignore
                      type: string
                    pods:
                      description: |-
                        PodsCheck counts Ready pods, other than Baton's and those on the host's
                        network. With no field set it needs one, unless the cluster has none to run.
                      properties:
                        minReady:
                          description: 'MinReady is the least number of Ready pods.
                            Default: 1.'
                          format: int32
                          minimum: 1
                          type: integer
                        namespace:
                          description: 'Namespace limits the pods that count. Default:
                            all.'
                          maxLength: 63
                          type: string
                        selector:
                          description: Selector limits the pods that count.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    prometheus:
                      description: PrometheusCheck runs a query that must give one
                        series.
                      properties:
                        max:
                          description: Max is the greatest value that passes.
                          type: number
                        maxAge:
                          description: MaxAge is how old the latest sample may be.
                            With an older one the check is Unknown. The default is
                            2m.
                          type: string
                          x-kubernetes-validations:
                          - message: maxAge must be at least 1s
                            rule: duration(self) >= duration('1s')
                        min:
                          description: Min is the least value that passes.
                          type: number
                        query:
                          description: Query is PromQL. It may hold ${cluster}, which
                            stands for the cluster's name.
                          maxLength: 8192
                          minLength: 1
                          type: string
                        range:
                          description: Range makes it a range query, which fails only
                            if every sample is out of bounds.
                          properties:
                            duration:
                              description: Duration is how far back the window reaches.
                                It is rounded down to whole steps.
                              type: string
                            step:
                              description: Step is the time between two samples.
                              type: string
                          required:
                          - duration
                          - step
                          type: object
                          x-kubernetes-validations:
                          - message: step must be at least 1s, and duration from 1
                              to 1000 steps
                            rule: duration(self.step) >= duration('1s') && duration(self.duration)
                              >= duration(self.step) && duration(self.duration).getSeconds()
                              <= 1000 * duration(self.step).getSeconds()
                        secret:
                          description: |-
                            Secret names a Secret in Baton's namespace that holds credentials or a CA.
                            It needs the label baton.dev/check-credentials=true and the key host.
                          maxLength: 253
                          type: string
                        url:
                          description: URL may hold ${cluster}, which stands for the
                            cluster's name.
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be an http or https URL with no space, user
                              name or password; credentials belong in a Secret
                            rule: self.matches('^https?://[^/?#@ ]+([/?][^ ]*)?$')
                      required:
                      - query
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: min is larger than max
                        rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                    resource:
                      description: |-
                        ResourceCheck hands Kubernetes objects to the policy. Its namespace, name and
                        selector's values may hold ${cluster}, which stands for the cluster's name.
                      properties:
                        apiVersion:
                          description: APIVersion is the objects' group and version,
                            such as apps/v1.
                          maxLength: 317
                          pattern: ^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$
                          type: string
                        kind:
                          description: Kind is the objects' kind, such as Deployment.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: Name picks one object.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: Namespace is needed with the name of a namespaced
                            object. With a selector the default is all.
                          maxLength: 63
                          type: string
                        selector:
                          description: Selector picks objects by their labels.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: |-
                                      operator represents a key's relationship to a set of values.
                                      Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: |-
                                      values is an array of string values. If the operator is In or NotIn,
                                      the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                      the values array must be empty. This array is replaced during a strategic
                                      merge patch.
                                    items:
                                      type: string
                                    type: array
                                    x-kubernetes-list-type: atomic
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                              x-kubernetes-list-type: atomic
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: |-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                map is equivalent to an element of matchExpressions, whose key field is "key", the
                                operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      required:
                      - apiVersion
                      - kind
                      type: object
                      x-kubernetes-validations:
                      - message: set name or selector
                        rule: has(self.name) != has(self.selector)
                      - message: a check never reads Secrets
                        rule: self.apiVersion != 'v1' || !self.kind.matches('^(?i)secrets?$')
                    successThreshold:
                      description: 'SuccessThreshold is how many runs in a row must
                        pass after the check failed. Default: 2.'
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    timeout:
                      description: 'Timeout bounds one run. Default: 3s.'
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration from 100ms to 5m
                        rule: duration(self) >= duration('100ms') && duration(self)
                          <= duration('5m')
                    when:
                      description: |-
                        When Active runs the check only in a cluster that runs the group, from
                        when its workloads are first ready. Default: Always.
                      enum:
                      - Always
                      - Active
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of apiserver, nodes, pods, http, prometheus,
                      resource and disabled; for one with no settings write {}
                    rule: '[has(self.apiserver), has(self.nodes), has(self.pods),
                      has(self.http), has(self.prometheus), has(self.resource), has(self.disabled)
                      && self.disabled].exists_one(x, x)'
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: two checks have the same name; to differ by cluster, give
                    one of them clusters
                  rule: self.all(a, has(a.clusters) || self.exists_one(b, !has(b.clusters)
                    && a.name == b.name))
              clusterSelector:
                description: |-
                  ClusterSelector picks the clusters by their labels in the Fleet, and
                  prefers them in the Fleet's order.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              clusters:
                description: |-
                  Clusters may run the group, the most preferred first.
                  Default: every cluster, in the Fleet's order.
                items:
                  description: MemberName names a cluster or a witness.
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: a cluster is listed twice
                  rule: self.all(a, self.exists_one(b, a == b))
              damping:
                default: {}
                description: Damping limits how often health and policy may move the
                  group.
                properties:
                  attempts:
                    default: 3
                    description: Attempts is how many moves ill health may cause before
                      the group stays put.
                    format: int32
                    maximum: 8
                    minimum: 1
                    type: integer
                  minInterval:
                    default: 1m
                    description: MinInterval is the least time between two moves.
                      It doubles with each attempt spent.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 24h
                      rule: duration(self) >= duration('0s') && duration(self) <=
                        duration('24h')
                  refillAfter:
                    default: 10m
                    description: RefillAfter is how long the active must be healthy
                      and ready for the attempts to refill.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 168h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('168h')
                type: object
              data:
                description: 'Data says when a database may be promoted without the
                  old primary''s last writes. Default: only on an AcceptLoss order.'
                properties:
                  check:
                    description: Check names a check that must have passed in the
                      standby at that time or since. It also holds back a group that
                      has no database.
                    maxLength: 63
                    minLength: 1
                    type: string
                  maxLag:
                    description: MaxLag is how far the standby's databases may have
                      been behind when the old active last renewed its lease.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 5s to 24h, such as 30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        >= duration('5s') && duration(self) <= duration('24h')
                type: object
                x-kubernetes-validations:
                - message: set maxLag, check or both
                  rule: has(self.maxLag) || has(self.check)
              drainTimeout:
                default: 1h
                description: DrainTimeout is how long a planned handover waits for
                  running Jobs before it stops them.
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 0s to 24h
                  rule: duration(self) >= duration('0s') && duration(self) <= duration('24h')
              drill:
                description: 'Drill runs drills on a schedule. Default: none.'
                properties:
                  for:
                    description: 'For is how long the group stays in the standby.
                      Default: 5m.'
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('24h')
                  schedule:
                    description: Schedule is a cron schedule, such as "0 10 * * tue".
                      With six fields, the first is the second.
                    maxLength: 256
                    minLength: 1
                    type: string
                  timeZone:
                    description: 'TimeZone is the schedule''s, such as Europe/Berlin.
                      Default: UTC.'
                    maxLength: 64
                    type: string
                required:
                - schedule
                type: object
              failback:
                description: 'Failback moves the group back to a more preferred cluster.
                  Default: never.'
                properties:
                  after:
                    description: After is how long that cluster must have been fit
                      without a break.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                required:
                - after
                type: object
              followDNS:
                description: FollowDNS runs the group where a URL leads.
                properties:
                  interval:
                    default: 15s
                    description: Interval is the time between polls.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s
                      rule: duration(self) >= duration('1s')
                  threshold:
                    default: 2
                    description: Threshold is how many polls in a row must name a
                      cluster before it counts.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  timeout:
                    default: 5s
                    description: Timeout bounds one poll.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 100ms
                      rule: duration(self) >= duration('100ms')
                  url:
                    description: URL leads to the /id endpoint of the cluster that
                      should be active.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http or https URL
                      rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                required:
                - url
                type: object
              guard:
                default: true
                description: |-
                  Guard adds a sidecar to DestroyBeforeCreate pods, which stops them when the
                  lease ends even if the API server or Baton is down.
                type: boolean
              maxActive:
                default: 1
                description: MaxActive is how many clusters may run the group at once.
                format: int32
                maximum: 16
                minimum: 1
                type: integer
              mode:
                default: Enforce
                description: Mode Observe decides and reports what would be parked,
                  and changes nothing.
                enum:
                - Enforce
                - Observe
                type: string
                x-kubernetes-validations:
                - message: an enforced group cannot go back to Observe, as nothing
                    would stop a second copy; pause it instead
                  rule: self == oldSelf || self == 'Enforce'
              namespaces:
                description: Namespaces are those whose workloads may join. "*" is
                  any.
                items:
                  maxLength: 63
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                  type: string
                maxItems: 1024
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              policy:
                description: 'Policy names a FailoverPolicy. Default: the built-in
                  policy.'
                maxLength: 253
                type: string
              readyTimeout:
                default: 5m
                description: ReadyTimeout is how long the active's workloads may stay
                  unready before it is unhealthy.
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 24h
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
              rehearse:
                description: 'Rehearse has each standby test whether it could start
                  the workloads, without running them. Default: true.'
                type: boolean
              stopTimeout:
                default: 30s
                description: StopTimeout caps the termination grace that guarded pods
                  get when the lease lapses.
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 1s to 30m
                  rule: duration(self) >= duration('1s') && duration(self) <= duration('30m')
              strategy:
                default: DestroyBeforeCreate
                description: Strategy is the default for the group's workloads.
                enum:
                - DestroyBeforeCreate
                - CreateBeforeDestroy
                - CreateOnly
                type: string
              strategyOverrides:
                description: |-
                  StrategyOverrides give other strategies to workloads by label. The first
                  match wins, and the annotation baton.dev/strategy wins over all.
                items:
                  description: StrategyOverride gives a strategy to the workloads
                    that match a selector.
                  properties:
                    selector:
                      description: Selector matches the workloads' own labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    strategy:
                      description: Strategy says what happens to a workload in the
                        cluster that loses the seat.
                      enum:
                      - DestroyBeforeCreate
                      - CreateBeforeDestroy
                      - CreateOnly
                      type: string
                  required:
                  - selector
                  - strategy
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              traffic:
                description: 'Traffic says how a planned move treats traffic. Default:
                  it does not wait.'
                properties:
                  drain:
                    description: Drain is how long /active answers 503 before the
                      first pod is stopped.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 0s to 1h, such as 30s
                      rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self)
                        <= duration('1h')
                required:
                - drain
                type: object
              ttl:
                default: 10s
                description: |-
                  TTL is how long the active may run on without hearing from a quorum.
                  Raise it to ride out longer network faults; failover takes as much longer.
                type: string
                x-kubernetes-validations:
                - message: must be a duration from 3s to 10m
                  rule: duration(self) >= duration('3s') && duration(self) <= duration('10m')
            required:
            - namespaces
            type: object
            x-kubernetes-validations:
            - message: set clusters or clusterSelector, not both
              rule: '!(has(self.clusters) && has(self.clusterSelector))'
            - message: maxActive is larger than the number of clusters
              rule: '!has(self.clusters) || self.maxActive <= size(self.clusters)'
            - message: followDNS names one cluster, so maxActive must be 1
              rule: '!has(self.followDNS) || self.maxActive == 1'
            - message: data has one primary, so maxActive must be 1
              rule: '!has(self.data) || self.maxActive == 1'
            - message: data.check must be the name of an entry in checks
              rule: '!has(self.data) || !has(self.data.check) || has(self.checks)
                && self.checks.exists(c, c.name == self.data.check)'
          status:
            description: |-
              FailoverGroupStatus is the group as this cluster last saw it. It stays as it
              is if Baton stops here; kubectl baton status says whether it is current.
            properties:
              active:
                description: Active names the clusters that hold a seat.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              activeNames:
                description: ActiveNames is Active joined by commas, for kubectl get.
                type: string
              attemptsLeft:
                description: AttemptsLeft is what remains of spec.damping.attempts.
                format: int32
                type: integer
              blocked:
                description: Blocked says what keeps the group from moving, or from
                  being able to.
                type: string
              clusters:
                description: |-
                  Clusters are the group's clusters, the best ranked first. Of more than 32, it lists
                  this one, the actives, those that run workloads, the best ranked and the troubled.
                items:
                  description: ClusterStatus is one cluster's standing in a group.
                  properties:
                    checks:
                      description: Checks are the results that the cluster last reported.
                      items:
                        description: CheckStatus is a check's result, as of when that
                          last changed.
                        properties:
                          message:
                            description: Message says what the check saw.
                            type: string
                          name:
                            description: Name is the check's name in spec.checks,
                              or that of a default check.
                            type: string
                          result:
                            description: Result is Pass, Fail or Unknown.
                            type: string
                        required:
                        - name
                        - result
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    data:
                      description: Data describes its databases, if it has any.
                      properties:
                        databases:
                          description: Databases are the objects whose kind has roles.
                          items:
                            description: DatabaseStatus is one database in one cluster.
                            properties:
                              fenced:
                                description: Fenced says that Baton has shut it down.
                                type: boolean
                              key:
                                description: Key is Kind/namespace/name.
                                type: string
                              role:
                                description: Role is Primary, Promoting, Demoting
                                  or Standby.
                                type: string
                            required:
                            - key
                            - role
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        diverged:
                          description: Diverged says that it may have writes that
                            the primary lacks. It stays fenced and takes no seat until
                            a Rejoin order.
                          type: boolean
                        message:
                          description: Message says why replication is not InSync.
                          type: string
                        replication:
                          description: Replication is InSync, Behind or Unknown in
                            a standby, and otherwise absent.
                          type: string
                      type: object
                    leftRunning:
                      description: |-
                        LeftRunning names the first workloads that it last reported running without
                        a seat, as their strategy allows.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the cluster's name in the Fleet.
                      type: string
                    phase:
                      description: Phase is the phase that the cluster last reported.
                      type: string
                    rank:
                      description: Rank is its place in line for a seat, from 1. It
                        is absent if the cluster is not eligible.
                      format: int32
                      type: integer
                    reason:
                      description: Reason is the policy's reason for the rank.
                      type: string
                    rehearsal:
                      description: Rehearsal says whether it could start the workloads.
                        Only a standby has it.
                      properties:
                        failedTakeover:
                          description: FailedTakeover says why its last takeover failed,
                            until a pod template changes or a finding is mended.
                          type: string
                        failures:
                          description: Failures counts the workloads that could not
                            start.
                          format: int32
                          type: integer
                        findings:
                          description: Findings are about the first workloads that
                            did not pass, the failures first.
                          items:
                            description: RehearsalFinding says why one workload's
                              rehearsal did not pass.
                            properties:
                              message:
                                description: Message gives the cause.
                                type: string
                              outcome:
                                description: Outcome is Failed, or Unknown if Baton
                                  could not find out.
                                type: string
                              reason:
                                description: Reason is Kubernetes' own where there
                                  is one, such as ErrImagePull or FailedMount.
                                type: string
                              workload:
                                description: Workload is Kind/namespace/name.
                                type: string
                            required:
                            - message
                            - outcome
                            - reason
                            - workload
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        outcome:
                          description: Outcome is Passed, Failed or Unknown. Unknown
                            with no findings means that the rehearsal has yet to finish.
                          type: string
                      required:
                      - outcome
                      type: object
                    report:
                      description: Report is what it last said of its workloads.
                      properties:
                        exclusive:
                          description: Exclusive counts those of the running that
                            are DestroyBeforeCreate.
                          format: int32
                          type: integer
                        guardFault:
                          description: |-
                            GuardFault says that it cannot guard some pods, or that a guard keeps one from
                            starting. The condition Guarded in that cluster has the cause.
                          type: boolean
                        halted:
                          description: Halted counts those that are stopped on purpose.
                          format: int32
                          type: integer
                        notRunning:
                          description: NotRunning names the first workloads of an
                            active that do not do their work.
                          items:
                            description: WorkloadState says why one workload does
                              not do its work.
                            properties:
                              cause:
                                description: Cause is Kubernetes' own reason, such
                                  as ImagePullBackOff, if it gives one.
                                type: string
                              haltedIn:
                                description: HaltedIn is the cluster in which it was
                                  stopped, if that is another.
                                type: string
                              key:
                                description: Key is Kind/namespace/name.
                                type: string
                              state:
                                description: State is Down (no pod is ready), Degraded
                                  (too few are), Waiting (an earlier wave is not ready)
                                  or Halted (it is stopped on purpose).
                                type: string
                            required:
                            - key
                            - state
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        problem:
                          description: Problem is why it cannot enforce the group,
                            such as CannotPark or WebhookUnreachable.
                          type: string
                        ready:
                          description: Ready counts those of the running that do their
                            work.
                          format: int32
                          type: integer
                        running:
                          description: Running counts those that are neither parked
                            nor stopped on purpose.
                          format: int32
                          type: integer
                        schedules:
                          description: Schedules counts those of the ready that only
                            start Jobs, such as CronJobs.
                          format: int32
                          type: integer
                        stopTime:
                          description: |-
                            StopTime is how long it would need to stop the group if its lease lapsed: its
                            pods' grace, or the time to park its workloads if that is longer.
                          type: string
                        total:
                          description: Total counts its workloads.
                          format: int32
                          type: integer
                        unguardedPods:
                          description: UnguardedPods counts the pods that should have
                            a guard and do not.
                          format: int32
                          type: integer
                      required:
                      - ready
                      - running
                      - total
                      type: object
                    silent:
                      description: Silent says that its gossip about the group does
                        not arrive.
                      type: boolean
                    unfit:
                      description: Unfit says why the cluster should not take the
                        seat.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    unhealthy:
                      description: Unhealthy says why the cluster should lose the
                        seat.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  Conditions are Available, Healthy, FailoverReady, StandbyReady, PolicyValid, SpecValid,
                  InSync, WorkloadsMatch, Enforced, Guarded and DNSAnswering. Each is True when all is well.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dataLoss:
                description: DataLoss is set while a takeover waits for an AcceptLoss
                  order.
                properties:
                  accepted:
                    description: Accepted says that an AcceptLoss order allowed the
                      takeover. Otherwise spec.data did, or nothing has yet.
                    type: boolean
                  from:
                    description: From is the cluster that had the primary. It is absent
                      if that is not known.
                    type: string
                  message:
                    description: Message says how much that is, for people.
                    type: string
                  syncedAt:
                    description: SyncedAt is the time up to which To is known to have
                      every write. It is absent if that is not known.
                    format: date-time
                    type: string
                  to:
                    description: To is the cluster that takes over.
                    type: string
                  until:
                    description: Until is the latest time at which From's pods may
                      have written. It is absent if that is not known.
                    format: date-time
                    type: string
                required:
                - message
                - to
                type: object
              drills:
                description: Drills has each cluster's last passed drill, the newest
                  first.
                items:
                  description: PassedDrill is the last drill that a cluster passed.
                  properties:
                    at:
                      description: At is when the group was back.
                      format: date-time
                      type: string
                    cluster:
                      description: Cluster is the standby that was drilled.
                      type: string
                  required:
                  - at
                  - cluster
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              drillsScheduledAt:
                description: DrillsScheduledAt is when this cluster first saw spec.drill.
                  Earlier slots do not count.
                format: date-time
                type: string
              history:
                description: History holds the latest moves, the newest first.
                items:
                  description: Move records that a cluster took a seat.
                  properties:
                    at:
                      description: At is when the cluster took the seat, by its own
                        clock.
                      format: date-time
                      type: string
                    cause:
                      description: Cause is First, Lost, Unhealthy, Policy, DNS, Order
                        or Force.
                      type: string
                    from:
                      description: From is the cluster that had the seat before. It
                        is absent if none had.
                      type: string
                    input:
                      description: Input is the policy's input as JSON, for kubectl
                        baton policy eval.
                      type: string
                    message:
                      description: Message says why, for people.
                      type: string
                    number:
                      description: Number counts the group's moves.
                      format: int64
                      type: integer
                    outcome:
                      description: Outcome is how a move went. The new active fills
                        it in as it learns.
                      properties:
                        beganAt:
                          description: BeganAt is when the old cluster gave its seat
                            up, to the second, or else last renewed it.
                          format: date-time
                          type: string
                        complete:
                          description: Complete says that nothing more will be added.
                          type: boolean
                        dataLoss:
                          description: DataLoss is set if the new cluster took over
                            without the old one's last writes.
                          properties:
                            accepted:
                              description: Accepted says that an AcceptLoss order
                                allowed the takeover. Otherwise spec.data did, or
                                nothing has yet.
                              type: boolean
                            from:
                              description: From is the cluster that had the primary.
                                It is absent if that is not known.
                              type: string
                            message:
                              description: Message says how much that is, for people.
                              type: string
                            syncedAt:
                              description: SyncedAt is the time up to which To is
                                known to have every write. It is absent if that is
                                not known.
                              format: date-time
                              type: string
                            to:
                              description: To is the cluster that takes over.
                              type: string
                            until:
                              description: Until is the latest time at which From's
                                pods may have written. It is absent if that is not
                                known.
                              format: date-time
                              type: string
                          required:
                          - message
                          - to
                          type: object
                        downBy:
                          description: DownBy is the latest such time. In a planned
                            handover it equals DownFrom.
                          format: date-time
                          type: string
                        downFrom:
                          description: |-
                            DownFrom is the earliest time at which the old DestroyBeforeCreate pods may have
                            died or been told to stop. It is absent if nothing bounds that.
                          format: date-time
                          type: string
                        gap:
                          description: Gap is the time from StoppedAt until the DestroyBeforeCreate
                            workloads were ready.
                          type: string
                        overlap:
                          description: |-
                            Overlap is the time from StartedAt until the old cluster had parked its
                            CreateBeforeDestroy workloads.
                          type: string
                        readyAt:
                          description: ReadyAt is when all of them were first ready.
                          format: date-time
                          type: string
                        skipped:
                          description: Skipped names the cron slots that no cluster
                            is known to have run, and that none will.
                          type: string
                        startedAt:
                          description: StartedAt is when the new cluster began to
                            restore its workloads.
                          format: date-time
                          type: string
                        steps:
                          description: 'Steps are the waves and steps that have ended:
                            the old cluster''s, and then the new one''s.'
                          items:
                            description: 'Step is one part of an ordered move: a wave,
                              a step Job, a change of role, or the drain of traffic.'
                            properties:
                              cluster:
                                description: Cluster is where it ran. Its times are
                                  by that cluster's clock.
                                type: string
                              endedAt:
                                description: EndedAt is absent while it is under way.
                                format: date-time
                                type: string
                              failed:
                                description: Failed says that it will not end without
                                  a Retry or a Skip order.
                                type: boolean
                              name:
                                description: Name says what it does, such as "stop
                                  wave 1" or "run Job/payments/promote".
                                type: string
                              skipped:
                                description: Skipped says that a Skip order ended
                                  it.
                                type: boolean
                              startedAt:
                                description: StartedAt is when it began.
                                format: date-time
                                type: string
                              waiting:
                                description: Waiting says what a step that is under
                                  way waits for.
                                type: string
                            required:
                            - cluster
                            - name
                            - startedAt
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        stoppedAt:
                          description: |-
                            StoppedAt is when the old cluster, by its own clock, saw that its
                            DestroyBeforeCreate pods were gone. It is absent if it never said so.
                          format: date-time
                          type: string
                        upAt:
                          description: UpAt is when the new DestroyBeforeCreate pods
                            were ready.
                          format: date-time
                          type: string
                      type: object
                    seat:
                      description: Seat is the seat's number, from 0.
                      format: int32
                      type: integer
                    settled:
                      description: Settled says that the move no longer counts against
                        the attempts.
                      type: boolean
                    term:
                      description: Term is the term that the cluster won.
                      format: int64
                      type: integer
                    to:
                      description: To is the cluster that took the seat.
                      type: string
                    unknownUntil:
                      description: |-
                        UnknownUntil is set when the old cluster never confirmed that it stopped.
                        It may have started work until then.
                      format: date-time
                      type: string
                  required:
                  - at
                  - cause
                  - message
                  - number
                  - seat
                  - term
                  - to
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              mode:
                description: Mode is the mode that the rest was decided in.
                enum:
                - Enforce
                - Observe
                type: string
              observedGeneration:
                description: ObservedGeneration is the metadata.generation that Baton
                  last acted on.
                format: int64
                type: integer
              orders:
                description: Orders holds the latest orders for the group, and the
                  latest drains and their ends, the newest first.
                items:
                  description: AcceptedOrder records that a cluster accepted an order,
                    whatever became of it.
                  properties:
                    action:
                      description: Action is that of the order.
                      type: string
                    at:
                      description: At is when it was accepted.
                      format: date-time
                      type: string
                    cluster:
                      description: Cluster is the one that the order names, if any.
                      type: string
                    givenIn:
                      description: GivenIn is the cluster that has the FailoverOrder.
                      type: string
                    id:
                      description: ID is the same in every group that the order concerns.
                      type: string
                    orderedBy:
                      description: OrderedBy is the user who gave it, as the API server
                        of GivenIn authenticated them.
                      type: string
                  required:
                  - action
                  - at
                  - givenIn
                  - id
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              outages:
                description: Outages holds the latest outages that ended with no move,
                  the newest first.
                items:
                  description: Outage is a time in which workloads of an active were
                    down, and that no move accounts for.
                  properties:
                    after:
                      description: After numbers the move by which it became active.
                      format: int64
                      type: integer
                    beganAt:
                      description: BeganAt is when it began, by that cluster's clock.
                      format: date-time
                      type: string
                    beganEarlier:
                      description: BeganEarlier says that it was under way at BeganAt,
                        when Baton first looked.
                      type: boolean
                    cause:
                      description: Cause is Lapse (its lease ran out) or NotReady
                        (a workload lost all its ready pods).
                      type: string
                    cluster:
                      description: Cluster is the active.
                      type: string
                    endedAt:
                      description: EndedAt is when the workloads had a ready pod again,
                        or a handover began.
                      format: date-time
                      type: string
                    message:
                      description: Message says why, for people.
                      type: string
                    skipped:
                      description: Skipped names the cron slots that were given up
                        meanwhile.
                      type: string
                  required:
                  - after
                  - beganAt
                  - cause
                  - cluster
                  - endedAt
                  - message
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              phase:
                description: |-
                  Phase is this cluster's: Undecided, Standby, Waiting, Starting, Active,
                  Stopping, Lapsed or Forced.
                type: string
              reason:
                description: Reason says why it moved.
                type: string
              seats:
                description: 'Seats is how many clusters may be active: the lowest
                  maxActive among them.'
                format: int32
                type: integer
              since:
                description: Since is when the group last moved.
                format: date-time
                type: string
              steps:
                description: Steps are those of the move that is under way, in order.
                  The last one has not ended.
                items:
                  description: 'Step is one part of an ordered move: a wave, a step
                    Job, a change of role, or the drain of traffic.'
                  properties:
                    cluster:
                      description: Cluster is where it ran. Its times are by that
                        cluster's clock.
                      type: string
                    endedAt:
                      description: EndedAt is absent while it is under way.
                      format: date-time
                      type: string
                    failed:
                      description: Failed says that it will not end without a Retry
                        or a Skip order.
                      type: boolean
                    name:
                      description: Name says what it does, such as "stop wave 1" or
                        "run Job/payments/promote".
                      type: string
                    skipped:
                      description: Skipped says that a Skip order ended it.
                      type: boolean
                    startedAt:
                      description: StartedAt is when it began.
                      format: date-time
                      type: string
                    waiting:
                      description: Waiting says what a step that is under way waits
                        for.
                      type: string
                  required:
                  - cluster
                  - name
                  - startedAt
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              takeover:
                description: Takeover is set while a failover waits until the old
                  active's pods must have stopped.
                properties:
                  at:
                    description: At is when the wait ends.
                    format: date-time
                    type: string
                  from:
                    description: From is the cluster that has stopped renewing its
                      lease.
                    type: string
                  renewedAt:
                    description: RenewedAt is when From last renewed its lease.
                    format: date-time
                    type: string
                  silent:
                    description: Silent says that From does not answer either.
                    type: boolean
                  to:
                    description: To is the cluster that is next in line, if any is.
                    type: string
                required:
                - at
                - from
                type: object
              term:
                description: Term is the highest term won for any of the group's seats.
                format: int64
                type: integer
              workloads:
                description: Workloads counts this cluster's workloads.
                properties:
                  leftRunning:
                    description: |-
                      LeftRunning names the first workloads that still run here without the
                      seat, as their strategy allows.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  ready:
                    description: Ready counts those that are not parked and do their
                      work, or are stopped on purpose.
                    format: int32
                    type: integer
                  rollablePods:
                    description: RollablePods names, as namespace/name, the oldest
                      of those that would get one if replaced.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  running:
                    description: Running counts those that are neither parked nor
                      stopped on purpose.
                    format: int32
                    type: integer
                  total:
                    description: Total counts them all.
                    format: int32
                    type: integer
                  unguardedPods:
                    description: UnguardedPods counts the pods that should have a
                      guard and do not.
                    format: int32
                    type: integer
                  wouldPark:
                    description: WouldPark names, in Observe mode, the first workloads
                      that Enforce would park.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - ready
                - running
                - total
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label value, so it may have at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
