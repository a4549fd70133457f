package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Workloads is all that decides what a drain does to the users' pods.
type Workloads struct {
	Pods       []corev1.Pod
	Volumes    []corev1.PersistentVolume
	Budgets    []policyv1.PodDisruptionBudget
	Namespaces []corev1.Namespace
	Webhooks   []Webhook
}

// A Webhook is an admission webhook that runs in the cluster, and without which the requests that it matches fail.
type Webhook struct {
	// Configuration is the kind and the name of the object that has the webhook.
	Configuration                     string
	Rules                             []admissionv1.RuleWithOperations
	NamespaceSelector, ObjectSelector *metav1.LabelSelector
	// Namespace and Selector find the pods behind its Service. Selector is nil if that Service does not exist.
	Namespace string
	Selector  map[string]string
}

// ReadWorkloads reads the whole cluster.
func ReadWorkloads(ctx context.Context, c *Client) (Workloads, error) {
	var w Workloads
	var errs [5]error
	w.Pods, errs[0] = c.Pods(ctx, "", metav1.ListOptions{})
	w.Volumes, errs[1] = c.Volumes(ctx)
	w.Namespaces, errs[2] = c.Namespaces(ctx, "")
	w.Budgets, errs[3] = listAll[policyv1.PodDisruptionBudget](ctx, c, "PodDisruptionBudgets",
		c.typed.PolicyV1().PodDisruptionBudgets("").List)
	w.Webhooks, errs[4] = readWebhooks(ctx, c)
	return w, errors.Join(errs[:]...)
}

// listAll lists the objects of one kind. It lists none if the cluster is too old to serve that kind.
func listAll[Item any, Pointer interface {
	*Item
	runtime.Object
}, List runtime.Object](ctx context.Context, c *Client, what string, list lister[List]) ([]Item, error) {
	var all []Item
	err := forEach(ctx, c, list, metav1.ListOptions{}, func(item Pointer) error {
		all = append(all, *item)
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list the %s: %w", what, err)
	}
	return all, nil
}

func readWebhooks(ctx context.Context, c *Client) ([]Webhook, error) {
	admission := c.typed.AdmissionregistrationV1()
	validating, validatingErr := listAll[admissionv1.ValidatingWebhookConfiguration](ctx, c, "validating webhooks",
		admission.ValidatingWebhookConfigurations().List)
	mutating, mutatingErr := listAll[admissionv1.MutatingWebhookConfiguration](ctx, c, "mutating webhooks",
		admission.MutatingWebhookConfigurations().List)
	errs := []error{validatingErr, mutatingErr}
	var all []Webhook
	add := func(w Webhook, policy *admissionv1.FailurePolicyType, service *admissionv1.ServiceReference) {
		if service == nil || *cmp.Or(policy, new(admissionv1.Fail)) != admissionv1.Fail {
			return
		}
		selector, hasPods, err := selectorOf(ctx, c, service)
		if hasPods {
			w.Namespace, w.Selector = service.Namespace, selector
			all = append(all, w)
		}
		errs = append(errs, err)
	}
	for _, configuration := range validating {
		for _, w := range configuration.Webhooks {
			add(Webhook{
				Configuration: "ValidatingWebhookConfiguration " + configuration.Name,
				Rules:         w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
			}, w.FailurePolicy, w.ClientConfig.Service)
		}
	}
	for _, configuration := range mutating {
		for _, w := range configuration.Webhooks {
			add(Webhook{
				Configuration: "MutatingWebhookConfiguration " + configuration.Name,
				Rules:         w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
			}, w.FailurePolicy, w.ClientConfig.Service)
		}
	}
	return all, errors.Join(errs...)
}

// selectorOf reads a Service's selector. needsPods is false of a Service that leads somewhere else than to pods.
func selectorOf(
	ctx context.Context, c *Client, ref *admissionv1.ServiceReference,
) (selector map[string]string, needsPods bool, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		service, err := c.typed.CoreV1().Services(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err == nil {
			selector = service.Spec.Selector
		}
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, true, nil
	case err != nil:
		return nil, false, fmt.Errorf("read the Service %s/%s: %w", ref.Namespace, ref.Name, err)
	}
	return selector, len(selector) > 0, nil
}
