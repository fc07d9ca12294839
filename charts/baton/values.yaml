# kubectl baton init writes each cluster's member, image, service, issuerRef and webhookPort.

# This cluster's name in the Fleet. Required.
member: ""
# With a tag or a digest. Required.
image: ""
# Names of Secrets in baton-system.
imagePullSecrets: []

# The Service baton-mesh, at which the other members reach this one.
# It also takes nodePort, loadBalancerClass and loadBalancerSourceRanges.
service:
  type: LoadBalancer
  port: 7946
  annotations: {}

# The port of Baton's pods that the API server calls. On EKS Fargate the kubelet has 10250, so use 9443.
webhookPort: 10250

# Your own cert-manager issuer for the member's identity: name, kind and group.
# Default: the CA in the Secret baton-identity-ca.
issuerRef: {}

# Merged into each container's own. A CPU limit can delay a renewal, and so stop the group.
# With FailoverPolicies, gossip's memory limit must leave 1536Mi for the processes that run them.
resources:
  gossip: {}
  webhook: {}

networkPolicy: true
nodeSelector: {}
tolerations: []
podAnnotations: {}
podLabels: {}
