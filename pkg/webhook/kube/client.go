// Package kube reads from the API server for the webhook process.
//
// Its informer (informer.go, store.go) keeps only a reduced copy of each object, and its client for
// workloads (partial.go) decodes only the fields that Baton needs. Both save memory and CPU, as
// Baton must watch every workload in the cluster. lister.go has simpler watches for small resources.
package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// RequestTimeout bounds one write or read, with its retries.
const RequestTimeout = 30 * time.Second

// Client has the clients of one API server, which share a connection, and the informers that run as long as the process.
type Client struct {
	kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Namespace is Baton's own. Nothing in it is ever parked.
	Namespace string

	rest      rest.Interface
	informers []*Informer
}

// NewClient returns a Client with no rate limit. Its callers limit their concurrency instead, as a park after a lapse cannot wait for a token.
func NewClient(config *rest.Config, namespace string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	c := &Client{Namespace: namespace}
	var errs [3]error
	c.Interface, errs[0] = kubernetes.NewForConfigAndClient(protobuf, httpClient)
	c.rest, errs[1] = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	c.Metadata, errs[2] = metadata.NewForConfigAndClient(config, httpClient)
	c.Dynamic = dynamic.New(c.rest)
	return c, errors.Join(errs[:]...)
}

// Register adds an informer for Start to run. It must not be called after Start.
func (c *Client) Register(i *Informer) { c.informers = append(c.informers, i) }

// Start runs the registered informers until ctx ends.
func (c *Client) Start(ctx context.Context) {
	for _, i := range c.informers {
		i.Start(ctx)
	}
}

// HasSynced reports whether every registered informer has listed its objects.
func (c *Client) HasSynced() bool {
	return !slices.ContainsFunc(c.informers, func(i *Informer) bool { return !i.HasSynced() })
}

// ErrUndone means that a write was stored, but not as it was sent.
var ErrUndone = errors.New("another admission webhook undoes the change")

// IsRefused reports whether the cluster rejects a write, and would do so again.
func IsRefused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || errors.Is(err, ErrUndone)
}

// IsUnreadable reports whether the API server works but cannot serve a resource.
// It answers 429 or 500 for a custom resource whose conversion webhook is broken.
func IsUnreadable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)
}
