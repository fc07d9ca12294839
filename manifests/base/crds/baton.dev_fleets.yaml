---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: fleets.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: Fleet
    listKind: FleetList
    plural: fleets
    singular: fleet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.self
      name: Self
      type: string
    - jsonPath: .status.speaker
      name: Speaker
      type: string
    - jsonPath: .status.conditions[?(@.type=="Quorum")].status
      name: Quorum
      type: string
    - jsonPath: .status.conditions[?(@.type=="Quorum")].message
      name: Detail
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Fleet lists the members. Apply the same one to every cluster; a member's
          own name is in its certificate. A cluster uses its oldest Fleet.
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
            description: FleetSpec says who the members are and which of them should
              vote.
            properties:
              members:
                description: Members are the clusters and witnesses.
                items:
                  description: Member is a cluster or a witness.
                  properties:
                    address:
                      description: Address is the host and port at which the other
                        members reach this one.
                      maxLength: 260
                      type: string
                      x-kubernetes-validations:
                      - message: must be host:port, such as baton.eu.example.com:7946
                        rule: self.matches('^([A-Za-z0-9._-]+|\\[[0-9A-Fa-f:.]+\\]):[0-9]{1,5}$')
                    caBundle:
                      description: |-
                        CABundle is the member's own CA certificate, as PEM or as base64 of PEM.
                        List two while the CA rotates.
                      maxLength: 16384
                      minLength: 1
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels are matched by a group's clusterSelector,
                        and policies can read them.
                      maxProperties: 32
                      type: object
                    name:
                      description: Name is the name in the member's certificate.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    witness:
                      description: Witness marks a member that votes and runs nothing.
                      type: boolean
                  required:
                  - address
                  - caBundle
                  - name
                  type: object
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              voters:
                description: 'Voters are the members whose votes should count. Default:
                  all members.'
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
            - members
            type: object
            x-kubernetes-validations:
            - message: a fleet of more than 7 members must name its voters in spec.voters
              rule: has(self.voters) || size(self.members) <= 7
            - message: every name in spec.voters must be in spec.members
              rule: '!has(self.voters) || self.voters.all(v, self.members.exists(m,
                m.name == v))'
          status:
            description: |-
              FleetStatus is the fleet as this cluster last saw it. It stays as it is if
              Baton stops here; kubectl baton status says whether it is current.
            properties:
              conditions:
                description: |-
                  Conditions are Quorum, VotersSettled, StoreValid, SpecValid and InSync.
                  Each is True when all is well.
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
              members:
                description: Members has an entry for each member, this cluster included.
                items:
                  description: MemberStatus is one member as this cluster sees it.
                  properties:
                    certificateExpires:
                      description: CertificateExpires is when its certificate does,
                        as it last said.
                      format: date-time
                      type: string
                    message:
                      description: Message gives the cause when the member is not
                        reachable.
                      type: string
                    missingGroups:
                      description: MissingGroups names the first of the groups that
                        its workloads are labelled for, and that it lacks.
                      items:
                        description: MissingGroup is a group that workloads are labelled
                          for, and that their cluster lacks.
                        properties:
                          count:
                            description: Count says how many there are.
                            format: int32
                            type: integer
                          name:
                            description: Name is the value of the label.
                            type: string
                          nearest:
                            description: Nearest is the existing group whose name
                              is most alike.
                            type: string
                          workload:
                            description: Workload is the first of those workloads,
                              as Kind/namespace/name.
                            type: string
                        required:
                        - count
                        - name
                        - workload
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: Name is the member's name in the spec.
                      type: string
                    reachesRest:
                      description: |-
                        ReachesRest says that it reaches every member that Unreached leaves out.
                        Without it, that is not known.
                      type: boolean
                    state:
                      description: |-
                        State is Reachable, Indirect (only others reach it), Down (nobody whom
                        this cluster reaches does) or Unknown (this cluster reaches nobody).
                      type: string
                    unreached:
                      description: Unreached names the first of the members that this
                        one cannot reach.
                      items:
                        description: Unreached is a member that another cannot reach.
                        properties:
                          cause:
                            description: Cause is the error of the call to it.
                            type: string
                          name:
                            description: Name is the member that is not reached.
                            type: string
                        required:
                        - name
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    voter:
                      description: Voter says whether this cluster's Fleet wants the
                        member to vote.
                      type: boolean
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              self:
                description: Self is this cluster's name.
                type: string
              speaker:
                description: Speaker is the replica that votes and writes for this
                  cluster.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
