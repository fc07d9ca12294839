package workload

import (
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/baton-k8s/baton/pkg/contract"
)

// tester is a testing.T or a rapid.T.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func kind(name string) *Kind {
	return Kinds[slices.IndexFunc(Kinds, func(k *Kind) bool { return k.Kind == name })]
}

func desired(action contract.Action) DesiredState {
	return NewDesiredState(group(action), Leader, 0)
}

func group(action contract.Action) contract.Verdict {
	return contract.Verdict{
		Name: "g", Inherited: true, Rules: contract.Rules{Namespaces: []string{"ns"}},
		Actions: contract.Actions{DestroyBeforeCreate: action, CreateBeforeDestroy: action, CreateOnly: action},
	}
}

// A doc is an object as the API server holds it.
type doc struct {
	kind *Kind
	*unstructured.Unstructured
}

func newDoc(t tester, k *Kind, v Value) doc {
	d := doc{k, &unstructured.Unstructured{Object: map[string]any{"kind": k.Kind}}}
	d.SetNamespace("ns")
	d.SetName("x")
	d.SetLabels(map[string]string{LabelGroup: "g"})
	return d.with(t, k.Field, v)
}

func (d doc) read() *Object { return Read(d.kind, d.Unstructured) }

func (d doc) with(t tester, field Path, v Value) doc {
	t.Helper()
	p := patcher{raw: d.Object, added: map[string]bool{}}
	p.set(field, v)
	return d.patched(t, valueOf(p.operations))
}

func (d doc) annotated(t tester, key, value string) doc {
	return d.with(t, annotation(key), valueOf(value))
}

// patched applies operations with the library that the API server uses.
func (d doc) patched(t tester, operations Value) doc {
	t.Helper()
	var patch jsonpatch.Patch
	if err := json.Unmarshal([]byte(operations), &patch); err != nil {
		t.Fatalf("%s: %v", operations, err)
	}
	data, err := patch.Apply([]byte(valueOf(d.Object)))
	u := &unstructured.Unstructured{}
	if err != nil || u.UnmarshalJSON(data) != nil {
		t.Fatalf("applying %s: %v", operations, err)
	}
	return doc{d.kind, u}
}

// admit returns what is stored after a write of d over old, or after its creation.
func (d doc) admit(t tester, s DesiredState, old *doc, restated bool) doc {
	t.Helper()
	w := Write{New: d.read(), Restated: restated}
	if old != nil {
		w.Old = old.read()
	}
	decision := Decide(w, s)
	if decision.Refusal != "" {
		t.Fatalf("refused: %s", decision.Refusal)
	}
	return d.patched(t, valueOf(decision.Patch(d.kind, d.Unstructured)))
}

func (d doc) reconcile(t tester, s DesiredState) doc { return d.admit(t, s, &d, false) }
