package probe

import (
	"cmp"
	"context"
	"crypto/x509"
	"net"
	"time"
)

// DialTimeout is how long a host may take to accept a connection.
const DialTimeout = 4 * time.Second

// A Dial opens a TCP connection from a host, or from the workstation.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// Answering returns the certificate of whatever answers at an address, through the first of several dialers that works.
func Answering(ctx context.Context, address string, ways []Dial) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, DialTimeout)
	defer cancel()
	type answer struct {
		certificate *x509.Certificate
		err         error
	}
	answers := make(chan answer, len(ways))
	for _, dial := range ways {
		go func() {
			conn, err := dial(ctx, address)
			var certificate *x509.Certificate
			if err == nil {
				certificate, err = PresentedCertificate(ctx, conn, address)
			}
			answers <- answer{certificate, err}
		}()
	}
	var first error
	for range ways {
		a := <-answers
		if a.err == nil {
			return a.certificate, nil
		}
		first = cmp.Or(first, a.err)
	}
	return nil, first
}
