package etcd

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// SecretKeyNames names the encryption keys that the Secrets under an API server's prefix use.
// It asks one host's member.
func (c *Client) SecretKeyNames(ctx context.Context, host, prefix string) ([]string, error) {
	header, names := regexp.MustCompile(`^k8s:enc:(?:aescbc|aesgcm|secretbox):v1:([^:]+):`), map[string]bool{}
	prefix = path.Join("/", prefix, "secrets") + "/"
	err := c.on(ctx, host, copyTimeout, func(ctx context.Context, client *clientv3.Client) error {
		for from := prefix; ; {
			end := clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix))
			page, err := client.Get(ctx, from, end, clientv3.WithLimit(100))
			if err != nil {
				return fmt.Errorf("read the stored Secrets: %w", err)
			}
			for _, stored := range page.Kvs {
				from = string(stored.Key) + "\x00"
				if match := header.FindSubmatch(stored.Value); match != nil {
					names[string(match[1])] = true
				}
			}
			if !page.More {
				return nil
			}
		}
	})
	return slices.Sorted(maps.Keys(names)), err
}
