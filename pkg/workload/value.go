package workload

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Value is a field's value as compact JSON, so that == compares values.
type Value string

// Absent is the value of a field that is not set.
const Absent Value = "null"

// Count returns n as a Value.
func Count(n int32) Value { return Value(strconv.Itoa(int(n))) }

// Count reads v as a number of replicas. An absent one is 1, as in Kubernetes.
func (v Value) Count() int32 {
	n, err := strconv.ParseInt(string(v), 10, 32)
	if err != nil {
		return 1
	}
	return int32(n)
}

// MarshalJSON returns v itself.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v), nil }

// UnmarshalJSON keeps the compact form of data.
func (v *Value) UnmarshalJSON(data []byte) error {
	var decoded any
	if err := json.Unmarshal(data, &decoded); err != nil {
		return err
	}
	*v = valueOf(decoded)
	return nil
}

func valueOf(decoded any) Value {
	data, _ := json.Marshal(decoded) // What was decoded from JSON always encodes.
	return Value(data)
}

// Path leads to a field through nested objects. A nil Path leads nowhere.
type Path []string

func path(dotted string) Path { return strings.Split(dotted, ".") }

func annotation(key string) Path { return Path{"metadata", "annotations", key} }

var (
	escapePointer   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
)

// Pointer returns p as a JSON pointer.
func (p Path) Pointer() string {
	var b strings.Builder
	for _, step := range p {
		b.WriteString("/" + escapePointer.Replace(step))
	}
	return b.String()
}

func (p Path) String() string { return strings.Join(p, ".") }

func (p Path) in(raw map[string]any) any {
	if p == nil {
		return nil
	}
	v, _, _ := unstructured.NestedFieldNoCopy(raw, p...)
	return v
}

func (p Path) text(raw map[string]any) string {
	s, _ := p.in(raw).(string)
	return s
}

// strings reads labels or annotations.
func (p Path) strings(raw map[string]any) map[string]string {
	if p == nil {
		return nil
	}
	m, _, _ := unstructured.NestedNullCoercingStringMap(raw, p...)
	return m
}

func (p Path) list(raw map[string]any) []any {
	l, _ := p.in(raw).([]any)
	return l
}

// number also reads a quoted one, which is how a Rollout gives its observedGeneration.
func (p Path) number(raw map[string]any) (int64, bool) {
	switch v := p.in(raw).(type) {
	case int64:
		return v, true
	case string:
		n, err := strconv.ParseInt(v, 10, 64)
		return n, err == nil
	}
	return 0, false
}

func (p Path) time(raw map[string]any) time.Time {
	t, _ := time.Parse(time.RFC3339, p.text(raw))
	return t.UTC()
}
