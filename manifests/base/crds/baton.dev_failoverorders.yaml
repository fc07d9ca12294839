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
                type: string
              cluster:
                description: Cluster is the cluster to switch to, drain, resume, park
                  or force onto.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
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
                description: From is the active that a Switch replaces. It is needed
                  only when there are several.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              group:
                description: Group names a FailoverGroup.
                maxLength: 63
                minLength: 1
                type: string
              skipRehearsal:
                description: SkipRehearsal makes a Switch or a Drain go ahead with
                  no new rehearsal, and whatever the last one has shown.
                type: boolean
            required:
            - action
            type: object
            x-kubernetes-validations:
            - message: an order cannot be changed; create a new one
              rule: self == oldSelf
            - message: Switch, Park and Force need group and cluster
              rule: '!(self.action in [''Switch'', ''Park'', ''Force'']) || has(self.group)
                && has(self.cluster)'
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
            - message: only Switch takes from
              rule: self.action == 'Switch' || !has(self.from)
            - message: only Switch and Drain take dryRun and skipRehearsal
              rule: self.action in ['Switch', 'Drain'] || !has(self.dryRun) && !has(self.skipRehearsal)
          status:
            description: FailoverOrderStatus says what became of an order.
            properties:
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
