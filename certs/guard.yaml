# The first key that signs the answers to guards. Each guard pins the key when its pod is made, so
# Baton keeps a copy in the Secret baton-guard-key and uses that. The certificate around it is not used.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: baton-guard
spec:
  commonName: Baton guard
  secretName: baton-guard
  duration: 175200h
  usages: [digital signature]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: baton-self-signed}
