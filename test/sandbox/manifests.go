package sandbox

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
)

// serveWebhook stands in for the webhook's Service and its certificate.
func (c *Cluster) serveWebhook() (err error) {
	if c.webhookCA, err = pki.NewCA("webhook"); err != nil {
		return err
	}
	if err := errors.Join(c.rotateWebhook(), c.webhookCA.Issue(c.file("guard"), "guard")); err != nil {
		return err
	}
	if err := host.Claim(&c.webhookPort); err != nil {
		return err
	}
	_, err = c.sandbox.network.Serve(c.webhookPort.Addr(), &network.Service{
		Self: c.Endpoint(), Client: c.part(admission),
		Backends: c.backends(func(r *Replica) host.Port { return r.WebhookPort }),
	})
	return err
}

func (c *Cluster) rotateWebhook() error { return c.webhookCA.Issue(c.file("webhook"), "127.0.0.1") }

// applyManifests applies what the control plane left out of manifests/base.
// The replicas take the place of the Deployment, and of what selects its pods.
func (c *Cluster) applyManifests(ctx context.Context) error {
	objects, err := controlplane.Kustomize(filepath.Join(c.checkout, "manifests", "base"))
	if err != nil {
		return err
	}
	for _, o := range objects {
		switch o.GetKind() {
		case "PodDisruptionBudget":
		case "Service":
			if o.GetName() == "baton-guard" { // Pods are given its address, though no guard runs here.
				err = c.Apply(ctx, o)
			}
		case "Deployment":
			var deployment appsv1.Deployment
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &deployment)
			c.template = deployment.Spec.Template
		case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
			if err = c.redirect(o); err == nil {
				err = c.Apply(ctx, o)
			}
		default:
			err = c.Apply(ctx, o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// redirect points each webhook of a configuration at the loopback Service.
func (c *Cluster) redirect(configuration *unstructured.Unstructured) error {
	webhooks, _, err := unstructured.NestedSlice(configuration.Object, "webhooks")
	if err != nil {
		return err
	}
	for _, item := range webhooks {
		webhook, _ := item.(map[string]any)
		path, found, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
		if !found {
			return fmt.Errorf("%s has a webhook with no clientConfig.service.path", configuration.GetName())
		}
		webhook["clientConfig"] = map[string]any{
			"url":      "https://" + c.webhookPort.Addr() + path,
			"caBundle": base64.StdEncoding.EncodeToString(c.webhookCA.PEM),
		}
	}
	return unstructured.SetNestedSlice(configuration.Object, webhooks, "webhooks")
}
