package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

const pageSize = 250

// A lister is the List method of a client of one kind.
type lister[List runtime.Object] func(context.Context, metav1.ListOptions) (List, error)

// forEach is [inPages] that asks for a page again after a failure.
func forEach[Item, List runtime.Object](
	ctx context.Context, c *Client, list lister[List], options metav1.ListOptions, visit func(Item) error,
) error {
	withRetries := func(ctx context.Context, options metav1.ListOptions) (page List, err error) {
		err = c.retry(ctx, func(ctx context.Context) (err error) {
			page, err = list(ctx, options)
			return err
		})
		return page, err
	}
	return inPages(ctx, withRetries, options, visit)
}

// inPages visits every object of a list, which it reads a page at a time.
func inPages[Item, List runtime.Object](
	ctx context.Context, list lister[List], options metav1.ListOptions, visit func(Item) error,
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := list(ctx, options)
		if next := continueAfterExpiry(err); next != "" {
			return &metav1.List{ListMeta: metav1.ListMeta{Continue: next}}, nil
		}
		return page, err
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 1
	err := pages.EachListItem(ctx, options, func(object runtime.Object) error {
		item, ok := object.(Item)
		if !ok {
			return fmt.Errorf("the list has an object of the unexpected type %T", object)
		}
		return visit(item)
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// continueAfterExpiry returns the token with which a list goes on, after etcd has compacted the list's version away.
// It is empty for any other error.
func continueAfterExpiry(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsResourceExpired(err) {
		return ""
	}
	return status.ErrStatus.Continue
}
