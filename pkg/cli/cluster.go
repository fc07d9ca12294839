package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// requestTimeout applies without --request-timeout. It is longer than the timeouts of Baton's webhooks.
const requestTimeout = 15 * time.Second

// cluster connects to the cluster that kubectl's flags select.
type cluster struct {
	flags *genericclioptions.ConfigFlags
}

func (c cluster) config(timeout time.Duration) (*rest.Config, error) {
	config, err := c.flags.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	// Each command paces itself, and the client's own rate limit would slow it.
	config.Timeout, config.QPS = cmp.Or(config.Timeout, timeout), -1
	// The warnings are about objects and deprecated kinds that the user did not ask for.
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config, nil
}

func (c cluster) client() (client.Client, error) { return c.clientWithTimeout(requestTimeout) }

func (c cluster) clientWithTimeout(timeout time.Duration) (client.Client, error) {
	config, err := c.config(timeout)
	scheme := runtime.NewScheme()
	if err := errors.Join(err, v1alpha1.AddToScheme(scheme), kubescheme.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	// Without a logger, controller-runtime prints a stack trace that asks for one.
	return client.New(config, client.Options{Scheme: scheme, FieldOwner: "kubectl-baton", Log: logr.FromSlogHandler(slog.DiscardHandler)})
}
