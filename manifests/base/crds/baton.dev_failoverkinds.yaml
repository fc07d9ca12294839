---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: failoverkinds.baton.dev
spec:
  group: baton.dev
  names:
    categories:
    - baton
    kind: FailoverKind
    listKind: FailoverKindList
    plural: failoverkinds
    singular: failoverkind
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.field
      name: Field
      type: string
    - jsonPath: .spec.parkedValue
      name: Parked
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          FailoverKind tells Baton how to park a custom resource, or how to change a database's role.
          It has the name of that resource's CustomResourceDefinition, which may be installed later.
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
            description: FailoverKindSpec names the field that stops an object and
              the value that does it, or else the object's roles.
            properties:
              field:
                description: Field is a JSON pointer into spec or to an annotation,
                  such as /spec/replicas.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be a JSON pointer into spec, such as /spec/replicas,
                    or to an annotation, with ~1 for each / in its name
                  rule: self.matches('^(/spec(/[^/]+)+|/metadata/annotations/[^/]+)$')
                - message: cannot change, as parked objects hold values saved from
                    it
                  rule: self == oldSelf
              operatorFields:
                description: |-
                  OperatorFields are JSON pointers to the fields that the operator's own webhook
                  must change when Baton writes. Baton's writes may change no other field.
                items:
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: must be a JSON pointer into spec, such as /spec/replicas,
                      or to an annotation, with ~1 for each / in its name
                    rule: self.matches('^(/spec(/[^/]+)+|/metadata/annotations/[^/]+)$')
                  - message: cannot pass through a list; name the list itself
                    rule: '!self.matches(''/([0-9]+|[-*])(/|$)'')'
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              parkedValue:
                description: |-
                  ParkedValue is a number, a boolean or a string. With 0 the field counts
                  as replicas, so floors, ceilings and autoscalers apply.
                x-kubernetes-preserve-unknown-fields: true
              podLabel:
                description: |-
                  PodLabel is a label whose value on the object's pods is the object's name.
                  Set it unless the object owns its pods, directly or through ReplicaSets or
                  Jobs: a handover waits only for pods that Baton can find.
                maxLength: 317
                type: string
              readyCondition:
                description: |-
                  ReadyCondition is the type of the condition that is True while the object
                  works. Default: it counts as ready once it is restored.
                maxLength: 316
                type: string
              roles:
                description: Roles make the kind a database, which runs in every cluster
                  and is the primary in one.
                properties:
                  active:
                    description: Active makes it the primary. Its first field tells
                      a primary from a standby, and every object must have that field.
                    properties:
                      set:
                        description: Set are the fields to write, all at once.
                        items:
                          description: RoleField is one field to write.
                          properties:
                            field:
                              description: Field is a JSON pointer into spec or to
                                an annotation, such as /spec/standby/enabled.
                              maxLength: 512
                              type: string
                            value:
                              description: Value is a number, a boolean or a string.
                                With none, or with an empty string, the field is removed.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - field
                          type: object
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      when:
                        description: When are the conditions that all hold once the
                          operator has acted.
                        items:
                          description: RoleCondition compares what a JSONPath finds
                            with a text, as kubectl wait does. Finding nothing counts
                            as "".
                          properties:
                            equals:
                              description: Equals holds if any value that is found
                                has this text.
                              maxLength: 512
                              type: string
                            jsonPath:
                              description: JSONPath is as kubectl takes it, such as
                                {.status.phase}.
                              maxLength: 512
                              type: string
                            notEquals:
                              description: NotEquals holds if none has.
                              maxLength: 512
                              type: string
                          required:
                          - jsonPath
                          type: object
                          x-kubernetes-validations:
                          - message: set equals or notEquals
                            rule: has(self.equals) != has(self.notEquals)
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - set
                    - when
                    type: object
                  fenced:
                    description: Fenced shuts it down, and leaves its data alone.
                      Baton puts the old values back afterwards.
                    properties:
                      set:
                        description: Set are the fields to write, all at once.
                        items:
                          description: RoleField is one field to write.
                          properties:
                            field:
                              description: Field is a JSON pointer into spec or to
                                an annotation, such as /spec/standby/enabled.
                              maxLength: 512
                              type: string
                            value:
                              description: Value is a number, a boolean or a string.
                                With none, or with an empty string, the field is removed.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - field
                          type: object
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      when:
                        description: When are the conditions that all hold once the
                          operator has acted.
                        items:
                          description: RoleCondition compares what a JSONPath finds
                            with a text, as kubectl wait does. Finding nothing counts
                            as "".
                          properties:
                            equals:
                              description: Equals holds if any value that is found
                                has this text.
                              maxLength: 512
                              type: string
                            jsonPath:
                              description: JSONPath is as kubectl takes it, such as
                                {.status.phase}.
                              maxLength: 512
                              type: string
                            notEquals:
                              description: NotEquals holds if none has.
                              maxLength: 512
                              type: string
                          required:
                          - jsonPath
                          type: object
                          x-kubernetes-validations:
                          - message: set equals or notEquals
                            rule: has(self.equals) != has(self.notEquals)
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - set
                    - when
                    type: object
                  lossless:
                    description: |-
                      Lossless stands in for Token. It asserts that the standby has every write once the old primary meets the conditions of Standby,
                      as with synchronous replication, or with an OnDeactivate Job that waits for it.
                    type: boolean
                  name:
                    description: 'Name is a JSONPath to the name by which the other
                      copies know this one. Default, and if it is empty: the object''s
                      name.'
                    maxLength: 512
                    type: string
                  position:
                    description: Position says where to read how far each copy has
                      got. Without it the lag is unknown.
                    properties:
                      path:
                        description: Path is the page's path, such as /status.
                        maxLength: 512
                        pattern: ^/
                        type: string
                      podLabels:
                        additionalProperties:
                          type: string
                        description: PodLabels pick the pod, among those that the
                          object owns or that podLabel finds.
                        maxProperties: 8
                        type: object
                      port:
                        description: Port is the pod's port.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      primary:
                        description: Primary is a JSONPath to the position of a primary's
                          latest write.
                        maxLength: 512
                        type: string
                      scheme:
                        description: Scheme is http or https.
                        enum:
                        - http
                        - https
                        type: string
                      standby:
                        description: Standby is a JSONPath to the position up to which
                          a standby has stored the writes.
                        maxLength: 512
                        type: string
                    required:
                    - path
                    - port
                    - primary
                    - scheme
                    - standby
                    type: object
                  standby:
                    description: Standby makes it follow the primary. An old primary
                      must meet its conditions only once it takes no more writes.
                    properties:
                      set:
                        description: Set are the fields to write, all at once.
                        items:
                          description: RoleField is one field to write.
                          properties:
                            field:
                              description: Field is a JSON pointer into spec or to
                                an annotation, such as /spec/standby/enabled.
                              maxLength: 512
                              type: string
                            value:
                              description: Value is a number, a boolean or a string.
                                With none, or with an empty string, the field is removed.
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - field
                          type: object
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      when:
                        description: When are the conditions that all hold once the
                          operator has acted.
                        items:
                          description: RoleCondition compares what a JSONPath finds
                            with a text, as kubectl wait does. Finding nothing counts
                            as "".
                          properties:
                            equals:
                              description: Equals holds if any value that is found
                                has this text.
                              maxLength: 512
                              type: string
                            jsonPath:
                              description: JSONPath is as kubectl takes it, such as
                                {.status.phase}.
                              maxLength: 512
                              type: string
                            notEquals:
                              description: NotEquals holds if none has.
                              maxLength: 512
                              type: string
                          required:
                          - jsonPath
                          type: object
                          x-kubernetes-validations:
                          - message: set equals or notEquals
                            rule: has(self.equals) != has(self.notEquals)
                        maxItems: 8
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - set
                    - when
                    type: object
                  token:
                    description: Token is a JSONPath to the value that a demoted primary
                      hands to its successor, which must wait for the writes up to
                      it.
                    maxLength: 512
                    type: string
                required:
                - active
                - fenced
                - standby
                type: object
            type: object
            x-kubernetes-validations:
            - message: set field and parkedValue to park the kind, or roles to promote
                and demote it
              rule: has(self.field) != has(self.roles)
            - message: a kind cannot change between being parked and having roles,
                as its objects hold what Baton has saved
              rule: has(self.roles) == has(oldSelf.roles)
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be that of a CustomResourceDefinition, such as workers.example.com
          rule: self.metadata.name.matches('^[^.]+[.][^.]+[.].+$')
    served: true
    storage: true
    subresources: {}
