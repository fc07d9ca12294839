package enforce

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"

	"github.com/go-logr/logr"
	"gomodules.xyz/jsonpatch/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const podCreation = `rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]`

// addMutator serves another project's mutating webhook for the fixture's namespace. entry has its rules and any other
// fields of its entry. The API server calls configurations in the order of their names, and Baton's begin with "baton".
func addMutator[T any](s *fixture, name, entry string, patch func(object *T) []jsonpatch.Operation) {
	s.Helper()
	ctrllog.SetLogger(logr.Discard())
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, req admission.Request) admission.Response {
		var object T
		if err := json.Unmarshal(req.Object.Raw, &object); err != nil {
			return admission.Denied(err.Error())
		}
		return admission.Patched("", patch(&object)...)
	})})
	s.Cleanup(server.Close)
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.apply(yaml(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s-GROUP}, webhooks: [{
		name: %[1]s.example.com, clientConfig: {url: %q, caBundle: %s}, admissionReviewVersions: [v1], sideEffects: None,
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: GROUP}}, %s}]}`, name, server.URL, ca, entry)))
}

// add returns the operation that sets a field to a value, which is given in JSON.
func add(path, value string) jsonpatch.Operation {
	return jsonpatch.NewOperation("add", path, json.RawMessage(value))
}
