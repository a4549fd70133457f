// Command oidc serves mockoidc, an OpenID provider that has discovery, keys and the code flow, and asks for no password.
// Its arguments are NAME:PORT, a certificate and its key. The client is "kubernetes", with the secret "lab".
// A login is that of the user in login_hint, written as NAME:GROUP,GROUP.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/oauth2-proxy/mockoidc"
)

func main() {
	if err := serve(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "oidc:", err)
		os.Exit(1)
	}
}

// A namedListener gives the provider its name, from which it makes its issuer URL.
type namedListener struct {
	net.Listener
	name string
}

func (l namedListener) Addr() net.Addr { return &net.UnixAddr{Name: l.name} }

func serve(args []string) error {
	if len(args) != 3 {
		return errors.New("give NAME:PORT, a certificate and its key")
	}
	pair, err := tls.LoadX509KeyPair(args[1], args[2])
	if err != nil {
		return err
	}
	settings := &tls.Config{Certificates: []tls.Certificate{pair}}
	listener, err := tls.Listen("tcp", args[0], settings)
	if err != nil {
		return err
	}
	provider, err := mockoidc.NewServer(nil)
	if err != nil {
		return err
	}
	provider.ClientID, provider.ClientSecret = "kubernetes", "lab"
	logIn := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == mockoidc.AuthorizationEndpoint {
				provider.QueueUser(userOf(r.URL.Query().Get("login_hint")))
			}
			next.ServeHTTP(w, r)
		})
	}
	if err := errors.Join(provider.AddMiddleware(logIn), provider.Start(namedListener{listener, args[0]}, settings)); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	<-ctx.Done()
	return provider.Server.Close()
}

func userOf(hint string) *mockoidc.MockUser {
	name, groups, _ := strings.Cut(cmp.Or(hint, "user:users"), ":")
	return &mockoidc.MockUser{
		Subject: name, PreferredUsername: name, Email: name + "@example.com", EmailVerified: true,
		Groups: strings.Split(groups, ","),
	}
}
