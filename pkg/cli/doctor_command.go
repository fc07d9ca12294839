package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/view"
)

type doctorReport struct {
	Version  int            `json:"version"`
	Self     string         `json:"self,omitempty"`
	Stale    string         `json:"stale,omitempty"`
	Findings []view.Finding `json:"findings"`
}

func doctorCommand(c cluster) *cobra.Command {
	var output outputFormat
	var strict bool
	var argoCDContext string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that the fleet would fail over, and say how to mend what would not",
		Long: "Check Baton, its webhook and admission policies, labels that have no effect and Argo CD's settings in this cluster. Across the fleet, check the quorum, each link\n" +
			"in both directions, certificates, specs and policies, missing workloads, unguarded pods and the time that a failover would take.\n" +
			"It fails if a group could not fail over now. It changes nothing.\n\n" + exitCodes,
		Example: "  kubectl baton doctor\n  kubectl baton doctor --context us --strict",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			api, snap, err := c.snapshot(cmd.Context())
			if err != nil {
				return err
			}
			v := snap.view()
			local := []view.Finding{checkReplicas(cmd.Context(), api), checkWebhook(cmd.Context(), api), checkWebhookCertificate(cmd.Context(), api), checkAdmissionPolicies(cmd.Context(), api)}
			report := doctorReport{view.Version, v.Self, v.Stale, slices.Concat(local, checkKubelets(cmd.Context(), api), checkLabels(cmd.Context(), c, api, argoCDContext), view.RequireFailover(v.Diagnose(time.Now())))}
			if err := show(cmd.OutOrStdout(), output, report, func(s *screen) { s.findings(report.Findings) }); err != nil {
				return err
			}
			return findingsError(v, report.Findings, strict)
		},
	}
	output.addTo(cmd)
	cmd.Flags().BoolVar(&strict, "strict", false, "Exit with 2 for a warning too")
	cmd.Flags().StringVar(&argoCDContext, "argocd-context", "", "The context of the cluster that runs Argo CD, if that is another")
	return cmd
}

func skipped(check string, err error) view.Finding {
	return view.Finding{Check: check, Severity: view.Skipped, Message: plain.Text(err.Error())}
}

func checkReplicas(ctx context.Context, api client.Client) view.Finding {
	var pods corev1.PodList
	if err := api.List(ctx, &pods, client.InNamespace(install.Namespace), client.MatchingLabels{"app.kubernetes.io/name": "baton"}); err != nil {
		return skipped("replicas", err)
	}
	var nodes []string
	for i := range pods.Items {
		if podReady(&pods.Items[i]) {
			nodes = append(nodes, pods.Items[i].Spec.NodeName)
		}
	}
	f := view.Finding{Check: "replicas", Severity: view.OK, Message: fmt.Sprint("ready replicas of Baton in this cluster: ", len(nodes))}
	slices.Sort(nodes)
	switch {
	case len(nodes) == 0:
		f.Severity, f.Remedy = view.Failure, "See why: kubectl -n baton-system describe pods"
	case len(nodes) == 1:
		f.Severity, f.Remedy = view.Warning, "Run two, or a restart can move this cluster's groups: kubectl -n baton-system describe deployment baton"
	case len(slices.Compact(nodes)) == 1:
		f.Severity, f.Message, f.Remedy = view.Warning, f.Message+", all on node "+nodes[0], "Once another node has room, delete one of the pods"
	}
	return f
}

// checkWebhook creates, as a dry run, an invalid policy that only the webhook can refuse.
func checkWebhook(ctx context.Context, api client.Client) view.Finding {
	f := view.Finding{Check: "webhook", Severity: view.Failure, Remedy: "Apply Baton's manifests again"}
	if err := api.Get(ctx, client.ObjectKey{Name: "baton"}, &admissionv1.MutatingWebhookConfiguration{}); apierrors.IsNotFound(err) {
		f.Message = "MutatingWebhookConfiguration baton is missing, so nothing parks a workload as it is applied"
		return f
	}
	probe := &v1alpha1.FailoverPolicy{ObjectMeta: metav1.ObjectMeta{GenerateName: "doctor-"}, Spec: v1alpha1.FailoverPolicySpec{Rego: "not Rego"}}
	switch err := api.Create(ctx, probe, client.DryRunAll); {
	case err == nil:
		f.Message = "the API server does not call the webhook: it accepted a broken policy"
	case strings.Contains(err.Error(), `webhook "policies.baton.dev" denied the request`):
		f.Severity, f.Message, f.Remedy = view.OK, "this cluster's API server reaches the webhook", ""
	case strings.Contains(err.Error(), `failed calling webhook "policies.baton.dev"`):
		f.Message, f.Remedy = "the API server cannot call the webhook, and refuses writes to labelled workloads: "+plain.Text(err.Error()), view.WebhookRemedy
	default:
		return skipped("webhook", fmt.Errorf("the dry run did not get as far as the webhook: %w", err))
	}
	return f
}

// checkWebhookCertificate reads the expiry from the Certificate, because reading the Secret would expose the key.
func checkWebhookCertificate(ctx context.Context, api client.Client) view.Finding {
	const what, remedy = "the webhook's certificate", "See that cert-manager runs, and: kubectl -n baton-system describe certificate baton-webhook"
	certificate, err := getCertificate(ctx, api, "baton-webhook")
	if meta.IsNoMatchError(err) {
		return skipped("certificates", errors.New("this cluster has no cert-manager, to say when "+what+" expires"))
	} else if err != nil {
		return skipped("certificates", fmt.Errorf("cannot tell when %s expires: %w", what, err))
	}
	notAfter, _, _ := unstructured.NestedString(certificate.Object, "status", "notAfter")
	expires, err := time.Parse(time.RFC3339, notAfter)
	if err != nil {
		return view.Finding{Check: "certificates", Severity: view.Failure, Message: "cert-manager has not issued " + what, Remedy: remedy}
	}
	return view.CheckExpiry(what, expires, time.Now(), view.CertificateWarnPeriod, remedy)
}
