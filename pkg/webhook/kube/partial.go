package kube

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

// TemplateField is the top-level field in which a listed or watched workload has its pod template, as undecoded JSON.
const TemplateField = "templateJSON"

// PartialClient is a client of one kind of workload. It decodes only the fields that workload.Trim keeps.
type PartialClient struct {
	rest      rest.Interface
	kind      *workload.Kind
	namespace string
}

// Workloads returns a client for one kind in a namespace, or in metav1.NamespaceAll.
func (c *Client) Workloads(k *workload.Kind, namespace string) PartialClient {
	return PartialClient{c.rest, k, namespace}
}

// Get reads one workload.
func (c PartialClient) Get(ctx context.Context, name string) (*workload.Object, error) {
	return c.decode(c.request(http.MethodGet, &metav1.GetOptions{}).Name(name).Do(ctx))
}

// GetJSON reads one workload whole.
func (c PartialClient) GetJSON(ctx context.Context, name string) (string, error) {
	return body(c.request(http.MethodGet, &metav1.GetOptions{}).Name(name).Do(ctx))
}

// Patch sends a JSON merge patch to a workload, or to its subresource unless that is empty.
func (c PartialClient) Patch(ctx context.Context, name, subresource string, patch []byte, o metav1.PatchOptions) (*workload.Object, error) {
	return c.decode(c.request(http.MethodPatch, &o).SetHeader("Content-Type", string(types.MergePatchType)).Name(name).SubResource(subresource).Body(patch).Do(ctx))
}

// List reads one page. It does not retry, as client-go would wait out ten answers of 429 before the caller learnt of one.
func (c PartialClient) List(ctx context.Context, o metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	data, err := body(c.request(http.MethodGet, &o).MaxRetries(0).Do(ctx))
	if err != nil {
		return nil, err
	}
	list, meta := &unstructured.UnstructuredList{}, gjson.Get(data, "metadata")
	list.SetResourceVersion(strings.Clone(meta.Get("resourceVersion").Str))
	list.SetContinue(meta.Get("continue").Str)
	for _, item := range gjson.Get(data, "items").ForEach {
		list.Items = append(list.Items, *trimWithTemplate(c.kind, item.Raw))
	}
	return list, nil
}

// Watch opens a watch. Like List, it does not retry.
func (c PartialClient) Watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	o.Watch = true
	stream, err := c.request(http.MethodGet, &o).MaxRetries(0).Stream(ctx)
	if err != nil {
		return nil, err
	}
	return watch.NewStreamWatcher(eventDecoder{c.kind, stream, json.NewDecoder(stream)},
		apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

func (c PartialClient) request(verb string, options runtime.Object) *rest.Request {
	return c.rest.Verb(verb).AbsPath("apis", c.kind.Group, c.kind.Version).Namespace(c.namespace).Resource(c.kind.Resource).
		SetHeader("Accept", runtime.ContentTypeJSON).SpecificallyVersionedParams(options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c PartialClient) decode(result rest.Result) (*workload.Object, error) {
	data, err := body(result)
	if err != nil {
		return nil, err
	}
	return workload.Read(c.kind, workload.Trim(c.kind, data)), nil
}

func body(result rest.Result) (string, error) {
	data, _ := result.Raw() // Error returns the same error, with the server's own message.
	return string(data), result.Error()
}

func trimWithTemplate(k *workload.Kind, data string) *unstructured.Unstructured {
	u := workload.Trim(k, data)
	if u.Object != nil {
		u.Object[TemplateField] = workload.TemplateJSON(k, data)
	}
	return u
}

// eventDecoder is a watch.Decoder that trims each workload.
type eventDecoder struct {
	kind    *workload.Kind
	stream  io.Closer
	decoder *json.Decoder
}

func (d eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	if err := d.decoder.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	return event.Type, trimWithTemplate(d.kind, string(event.Object)), nil
}

func (d eventDecoder) Close() { _ = d.stream.Close() }
