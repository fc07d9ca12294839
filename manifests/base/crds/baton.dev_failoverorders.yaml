---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: failoverorders.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: FailoverOrder
    listKind: FailoverOrderList
    plural: failoverorders
    shortNames:
    - fo
    singular: failoverorder
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.group
      name: Group
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.message
      name: Detail
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FailoverOrder is an operator's command. Place it in any one cluster: it is
          carried out once and spreads to the others. Deleting it undoes nothing.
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
            description: FailoverOrderSpec says what to do.
            properties:
              action:
                description: Action is what an order does.
                enum:
                - Switch
                - Drain
                - Pause
                - Resume
                - Park
                - Reset
                - Force
                - Drill
                - Retry
                - Skip
                - AcceptLoss
                - Rejoin
                type: string
              cluster:
                description: |-
                  Cluster is the cluster to switch to, drain, resume, park, force onto, drill, promote or rejoin.
                  Retry and Skip need it only while several clusters have a step under way.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              drill:
                description: Drill holds the settings of one drill.
                properties:
                  for:
                    default: 5m
                    description: For is how long the group stays in the standby, from
                      when it is ready there.
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h
                      rule: duration(self) >= duration('1s') && duration(self) <=
                        duration('24h')
                  unattended:
                    description: Unattended refuses the drill during an incident or
                      a drain. Scheduled drills have it.
                    type: boolean
                type: object
              dryRun:
                description: DryRun makes a Switch or a Drain rehearse, say whether
                  it would be accepted, and move nothing.
                type: boolean
              force:
                description: Force holds what an operator asserts in order to run
                  a group without a quorum.
                properties:
                  othersAreStopped:
                    description: OthersAreStopped asserts that no unreachable cluster
                      runs the group.
                    type: boolean
                    x-kubernetes-validations:
                    - message: Force is the one way to get two actives. Make sure
                        that the unreachable clusters are stopped, then set this to
                        true
                      rule: self
                  term:
                    description: Term is the group's status.term in this cluster,
                      so that an old order cannot act again.
                    format: int64
                    minimum: 0
                    type: integer
                  voters:
                    description: Voters replace the group's voters, for when the quorum
                      is gone for good.
                    items:
                      description: MemberName names a cluster or a witness.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 7
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                required:
                - othersAreStopped
                - term
                type: object
              from:
                description: From is the active that a Switch or a Drill replaces.
                  It is needed only when there are several.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              group:
                description: Group names a FailoverGroup.
                maxLength: 63
                minLength: 1
                type: string
              orderedBy:
                description: OrderedBy is the user who created the order. The API
                  server admits no other value, and the plugin or the webhook fills
                  it in.
                type: string
              skipRehearsal:
                description: SkipRehearsal makes a Switch or a Drain go ahead with
                  no new rehearsal, and whatever the last one has shown.
                type: boolean
              term:
                description: Term is the group's status.term, for AcceptLoss, so that
                  an old order cannot act again.
                format: int64
                minimum: 0
                type: integer
            required:
            - action
            type: object
            x-kubernetes-validations:
            - message: an order cannot be changed; create a new one
              rule: self == oldSelf
            - message: Switch, Park, Force, Drill, AcceptLoss and Rejoin need group
                and cluster
              rule: '!(self.action in [''Switch'', ''Park'', ''Force'', ''Drill'',
                ''AcceptLoss'', ''Rejoin'']) || has(self.group) && has(self.cluster)'
            - message: Retry and Skip need group
              rule: '!(self.action in [''Retry'', ''Skip'']) || has(self.group)'
            - message: AcceptLoss can lose data. It needs spec.term, which is the
                group's status.term; no other action takes that
              rule: (self.action == 'AcceptLoss') == has(self.term)
            - message: Pause and Reset need group, and take no cluster
              rule: '!(self.action in [''Pause'', ''Reset'']) || has(self.group) &&
                !has(self.cluster)'
            - message: Drain needs cluster, and takes no group
              rule: self.action != 'Drain' || has(self.cluster) && !has(self.group)
            - message: Resume needs either group, to end a pause, or cluster, to end
                a drain
              rule: self.action != 'Resume' || has(self.cluster) != has(self.group)
            - message: 'Force can run the group in two clusters at once. It needs
                spec.force, with othersAreStopped: true and the group''s status.term;
                no other action takes that'
              rule: (self.action == 'Force') == has(self.force)
            - message: only Switch and Drill take from
              rule: self.action in ['Switch', 'Drill'] || !has(self.from)
            - message: only Drill takes drill
              rule: self.action == 'Drill' || !has(self.drill)
            - message: only Switch and Drain take dryRun and skipRehearsal
              rule: self.action in ['Switch', 'Drain'] || !has(self.dryRun) && !has(self.skipRehearsal)
          status:
            description: FailoverOrderStatus says what became of an order.
            properties:
              drill:
                description: DrillStatus is the record of a drill. A new leader carries
                  on from it, and the report is made from it.
                properties:
                  checks:
                    description: Checks are the standby's results as last seen in
                      the stay.
                    items:
                      description: CheckStatus is a check's result, as of when that
                        last changed.
                      properties:
                        message:
                          description: Message says what the check saw.
                          type: string
                        name:
                          description: Name is the check's name in spec.checks, or
                            that of a default check.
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
                  confirmedAt:
                    description: ConfirmedAt is a recent time in the stay at which
                      the group was ready and every check passed.
                    format: date-time
                    type: string
                  from:
                    description: From is the cluster that the group leaves, and returns
                      to.
                    type: string
                  lastMove:
                    description: LastMove numbers the group's latest move that the
                      drill has accounted for.
                    format: int64
                    type: integer
                  lastSwitch:
                    description: LastSwitch is the ID of the group's latest switch
                      that the drill has accounted for.
                    type: string
                  steps:
                    description: Steps are those that have begun, in order.
                    items:
                      description: DrillStep is one step of a drill. Its times are
                        by the clock of the cluster that has the order.
                      properties:
                        endedAt:
                          description: EndedAt is absent while the step is under way.
                          format: date-time
                          type: string
                        failure:
                          description: Failure says why the step failed, if it did.
                          type: string
                        move:
                          description: Move is the move that a switch made.
                          properties:
                            at:
                              description: At is when the cluster took the seat, by
                                its own clock.
                              format: date-time
                              type: string
                            cause:
                              description: Cause is First, Lost, Unhealthy, Policy,
                                DNS, Order or Force.
                              type: string
                            from:
                              description: From is the cluster that had the seat before.
                                It is absent if none had.
                              type: string
                            input:
                              description: Input is the policy's input as JSON, for
                                kubectl baton policy eval.
                              type: string
                            message:
                              description: Message says why, for people.
                              type: string
                            number:
                              description: Number counts the group's moves.
                              format: int64
                              type: integer
                            outcome:
                              description: Outcome is how a move went. The new active
                                fills it in as it learns.
                              properties:
                                beganAt:
                                  description: BeganAt is when the old cluster gave
                                    its seat up, to the second, or else last renewed
                                    it.
                                  format: date-time
                                  type: string
                                complete:
                                  description: Complete says that nothing more will
                                    be added.
                                  type: boolean
                                dataLoss:
                                  description: DataLoss is set if the new cluster
                                    took over without the old one's last writes.
                                  properties:
                                    accepted:
                                      description: Accepted says that an AcceptLoss
                                        order allowed the takeover. Otherwise spec.data
                                        did, or nothing has yet.
                                      type: boolean
                                    from:
                                      description: From is the cluster that had the
                                        primary. It is absent if that is not known.
                                      type: string
                                    message:
                                      description: Message says how much that is,
                                        for people.
                                      type: string
                                    syncedAt:
                                      description: SyncedAt is the time up to which
                                        To is known to have every write. It is absent
                                        if that is not known.
                                      format: date-time
                                      type: string
                                    to:
                                      description: To is the cluster that takes over.
                                      type: string
                                    until:
                                      description: Until is the latest time at which
                                        From's pods may have written. It is absent
                                        if that is not known.
                                      format: date-time
                                      type: string
                                  required:
                                  - message
                                  - to
                                  type: object
                                downBy:
                                  description: DownBy is the latest such time. In
                                    a planned handover it equals DownFrom.
                                  format: date-time
                                  type: string
                                downFrom:
                                  description: |-
                                    DownFrom is the earliest time at which the old DestroyBeforeCreate pods may have
                                    died or been told to stop. It is absent if nothing bounds that.
                                  format: date-time
                                  type: string
                                gap:
                                  description: Gap is the time from StoppedAt until
                                    the DestroyBeforeCreate workloads were ready.
                                  type: string
                                overlap:
                                  description: |-
                                    Overlap is the time from StartedAt until the old cluster had parked its
                                    CreateBeforeDestroy workloads.
                                  type: string
                                readyAt:
                                  description: ReadyAt is when all of them were first
                                    ready.
                                  format: date-time
                                  type: string
                                skipped:
                                  description: Skipped names the cron slots that no
                                    cluster is known to have run, and that none will.
                                  type: string
                                startedAt:
                                  description: StartedAt is when the new cluster began
                                    to restore its workloads.
                                  format: date-time
                                  type: string
                                steps:
                                  description: 'Steps are the waves and steps that
                                    have ended: the old cluster''s, and then the new
                                    one''s.'
                                  items:
                                    description: 'Step is one part of an ordered move:
                                      a wave, a step Job, a change of role, or the
                                      drain of traffic.'
                                    properties:
                                      cluster:
                                        description: Cluster is where it ran. Its
                                          times are by that cluster's clock.
                                        type: string
                                      endedAt:
                                        description: EndedAt is absent while it is
                                          under way.
                                        format: date-time
                                        type: string
                                      failed:
                                        description: Failed says that it will not
                                          end without a Retry or a Skip order.
                                        type: boolean
                                      name:
                                        description: Name says what it does, such
                                          as "stop wave 1" or "run Job/payments/promote".
                                        type: string
                                      skipped:
                                        description: Skipped says that a Skip order
                                          ended it.
                                        type: boolean
                                      startedAt:
                                        description: StartedAt is when it began.
                                        format: date-time
                                        type: string
                                      waiting:
                                        description: Waiting says what a step that
                                          is under way waits for.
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
                                  description: UpAt is when the new DestroyBeforeCreate
                                    pods were ready.
                                  format: date-time
                                  type: string
                              type: object
                            seat:
                              description: Seat is the seat's number, from 0.
                              format: int32
                              type: integer
                            settled:
                              description: Settled says that the move no longer counts
                                against the attempts.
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
                        name:
                          description: Name is Rehearse, Switch, Stay, RehearseBack
                            or SwitchBack.
                          type: string
                        note:
                          description: Note says what a rehearsal showed.
                          type: string
                        startedAt:
                          description: StartedAt is when the step began.
                          format: date-time
                          type: string
                      required:
                      - name
                      - startedAt
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              message:
                description: Message says what the order waits for, what it did or
                  why it failed.
                type: string
              phase:
                description: |-
                  Phase is Running, Done or Failed. The last two are final: Done says that the
                  order's effect holds, and Failed that the order will do nothing more.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
