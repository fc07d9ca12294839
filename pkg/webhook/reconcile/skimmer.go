package reconcile

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A skimmer is a client of one kind, whose objects have only what workload.Skim keeps.
type skimmer struct {
	api  rest.Interface
	kind *workload.Kind
	// namespace limits List, unless it is empty.
	namespace string
}

func (s *Sweeper) skimmer(k *workload.Kind) skimmer { return skimmer{api: s.rest, kind: k} }

// templateField is where a listed or watched object has the JSON of its pod template, undecoded.
const templateField = "templateJSON"

func skimWithTemplate(k *workload.Kind, data string) *unstructured.Unstructured {
	u := workload.Trim(k, data)
	if u.Object != nil {
		u.Object[templateField] = workload.TemplateJSON(k, data)
	}
	return u
}

func (c skimmer) about(r *rest.Request) *rest.Request {
	return r.AbsPath("apis", c.kind.Group, c.kind.Version).Resource(c.kind.Resource).SetHeader("Accept", runtime.ContentTypeJSON)
}

// listing is not retried here, as client-go would wait out ten answers of 429 before the caller learnt of one.
func (c skimmer) listing(o metav1.ListOptions) *rest.Request {
	return c.about(c.api.Get()).Namespace(c.namespace).MaxRetries(0).SpecificallyVersionedParams(&o, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func text(result rest.Result) (string, error) {
	data, _ := result.Raw() // Error gives the same error, with the server's own words.
	return string(data), result.Error()
}

func (c skimmer) read(result rest.Result) (*workload.Object, error) {
	data, err := text(result)
	if err != nil {
		return nil, err
	}
	return workload.Read(c.kind, workload.Trim(c.kind, data)), nil
}

func (c skimmer) get(ctx context.Context, ref workload.Ref) (*workload.Object, error) {
	return c.read(c.about(c.api.Get()).Namespace(ref.Namespace).Name(ref.Name).Do(ctx))
}

func (c skimmer) merge(ctx context.Context, ref workload.Ref, patch []byte, o metav1.PatchOptions, subresources ...string) (*workload.Object, error) {
	return c.read(c.about(c.api.Patch(types.MergePatchType)).Namespace(ref.Namespace).Name(ref.Name).SubResource(subresources...).
		SpecificallyVersionedParams(&o, metav1.ParameterCodec, metav1.SchemeGroupVersion).Body(patch).Do(ctx))
}

// List reads one page.
func (c skimmer) List(ctx context.Context, o metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	data, err := text(c.listing(o).Do(ctx))
	if err != nil {
		return nil, err
	}
	list, meta := &unstructured.UnstructuredList{}, gjson.Get(data, "metadata")
	list.SetResourceVersion(strings.Clone(meta.Get("resourceVersion").Str))
	list.SetContinue(meta.Get("continue").Str)
	for _, item := range gjson.Get(data, "items").ForEach {
		list.Items = append(list.Items, *skimWithTemplate(c.kind, item.Raw))
	}
	return list, nil
}

// Watch follows all namespaces.
func (c skimmer) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	o.Watch = true
	body, err := c.listing(o).Stream(ctx)
	if err != nil {
		return nil, err
	}
	return watch.NewStreamWatcher(events{c.kind, body, json.NewDecoder(body)},
		apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

// events is a watch.Decoder.
type events struct {
	kind    *workload.Kind
	body    io.Closer
	decoder *json.Decoder
}

func (e events) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := e.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	return event.Type, skimWithTemplate(e.kind, string(event.Object)), nil
}

func (e events) Close() { _ = e.body.Close() }
