//go:build nodes

package nodes_test

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/baton-k8s/baton/test/nodes"
)

// ownIssuer is a company's PKI: a root, and under it an intermediate with an RSA key for one member.
const ownIssuer = `
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: self-signed}, spec: {selfSigned: {}}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: root, namespace: cert-manager},
 spec: {isCA: true, commonName: Root, secretName: root, duration: 87600h, issuerRef: {kind: ClusterIssuer, name: self-signed}}}
---
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: root}, spec: {ca: {secretName: root}}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: own, namespace: cert-manager},
 spec: {isCA: true, commonName: Intermediate, secretName: own, duration: 43800h, issuerRef: {kind: ClusterIssuer, name: root}}}
---
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: own}, spec: {ca: {secretName: own}}}
`

// replaceCAs follows docs/operations.md in two clusters at once: us gets a new CA from the plugin, and ap moves to an issuer of its own.
func (s *scenario) replaceCAs() {
	start := time.Now()
	steps, err := s.Commands("operations.md", "Replacing a member's CA")
	s.must(err)
	in := func(member string, step int) string {
		return regexp.MustCompile(`\beu\b`).ReplaceAllString(steps[step], member)
	}
	shareFleet := func() {
		s.each(func(ctx context.Context, c *nodes.Cluster) error {
			_, err := c.Kubectl(ctx, "apply", "-f", s.Path("baton", "fleet.yaml"))
			return err
		})
		for _, c := range s.Clusters() {
			s.awaitOutput(c, `get fleet fleet -o jsonpath={.status.conditions[?(@.type=="InSync")].status}`, "True")
		}
	}

	s.must(s.AP.Apply(s.Context(), ownIssuer))
	s.shell(`kubectl --context ap wait --for condition=Ready --timeout 2m clusterissuer/own
		kubectl --context ap -n cert-manager get secret own -o 'jsonpath={.data.tls\.crt}' | base64 -d > new-ca.crt
		kubectl baton rotate-ca ap --ca-file new-ca.crt
		` + in("us", 0))
	shareFleet()

	s.shell("kubectl baton init ap --issuer ClusterIssuer/own --ca-file new-ca.crt")
	_, afterTheKey, _ := strings.Cut(in("ap", 1), "\n")
	moves := map[*nodes.Cluster]string{s.US: in("us", 1), s.AP: "kubectl --context ap apply -k baton/ap\n" + afterTheKey}
	s.each(func(ctx context.Context, c *nodes.Cluster) error {
		_, err := s.Shell(ctx, moves[c])
		return err
	})

	s.shell(in("us", 2) + in("ap", 2))
	shareFleet()
	s.awaitBaton()
	s.awaitOutput(s.AP, "get -n baton-system secret baton-identity -o jsonpath={.metadata.annotations}", `"cert-manager.io/issuer-name":"own"`)
	s.awaitOutput(s.AP, "baton doctor", "every member reaches every other", "the webhook's certificate expires on")
	s.Log("Two CAs were replaced in", since(start))
}

func (s *scenario) shell(script string) {
	s.Helper()
	_, err := s.Shell(s.Context(), script)
	s.must(err)
}
