package sshconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Settings say how ssh would reach a host, trust it and log in. Paths are expanded. A zero value is ssh's default.
type Settings struct {
	HostName, Port, User string
	// UserIsDefault is true if neither the query nor the configuration names a user. User is then the local one.
	UserIsDefault bool
	// Home is the folder that ~ stands for. It is empty if the workstation has none.
	Home string

	Reach      Reach
	Trust      Trust
	Login      Login
	Algorithms Algorithms
}

// Reach is the way to a host's sshd.
type Reach struct {
	Jumps         []Query // ProxyJump, from the first hop to the last
	Command       string  // ProxyCommand, as a shell line
	PassesSocket  bool    // ProxyUseFdpass
	Family        string  // "4", "6", or empty for both
	BindAddress   string
	BindInterface string
	Timeout       time.Duration
	Attempts      int
	// Shared is true if ssh may use a connection that another ssh has opened (ControlPath).
	Shared bool
}

// Trust says which keys a host may present.
type Trust struct {
	Alias                  string // HostKeyAlias
	UserFiles, GlobalFiles []string
	// HomeUnset is true if the first of UserFiles is in the account's home folder only because $HOME is not set.
	HomeUnset     bool
	RevokedFiles  []string
	Checking      Checking
	Hash          bool // HashKnownHosts
	CheckIP       bool // CheckHostIP
	SkipLocalhost bool // NoHostAuthenticationForLocalhost
	// OtherProof names an option by which ssh would verify an unknown host, and that Slipway does not support.
	OtherProof string

	command []string // KnownHostsCommand
	tokens  tokens
}

// Checking is a value of StrictHostKeyChecking.
type Checking int

// The values of StrictHostKeyChecking: ask, accept-new, yes and no.
const (
	Ask Checking = iota
	AcceptNew
	Strict
	Lax
)

// Login says which keys to log in with.
type Login struct {
	Identities     []string // none if the configuration leaves ssh's default keys
	NoDefaultKeys  bool     // the configuration has an IdentityFile, which may be "none"
	Certificates   []string
	IdentitiesOnly bool
	Agent          string // the path of its socket; empty for no agent
	// KeysOff names the option that forbids logins with a key, if any.
	KeysOff string
	// OtherWays names the options that give ssh ways to log in that Slipway does not support.
	OtherWays []string
}

// Algorithms has the lists that the configuration changes. A list that it does not change is nil.
type Algorithms struct {
	Ciphers, KeyExchanges, MACs, HostKeys, UserKeys, CASignatures []string
	// RSABits is RequiredRSASize.
	RSABits int
}

// An answer is all that is known about a host. Without ssh it has no options.
type answer struct {
	options  options
	defaults options
	outline  *outline
	account  account
	home     string // $HOME
}

// A builder turns an answer into Settings, and collects the mistakes in it.
type builder struct {
	answer
	tokens tokens
	errs   []error
}

func newSettings(q Query, a answer) (*Settings, error) {
	o := a.options
	s := &Settings{
		HostName: cmp.Or(o.get("hostname"), q.Address), Port: cmp.Or(q.Port, o.get("port"), "22"),
		User: cmp.Or(q.User, o.get("user"), a.account.name), Home: cmp.Or(a.home, a.account.home),
		Trust: Trust{Alias: o.text("hostkeyalias")},
	}
	if q.User == "" && s.User == a.account.name {
		s.UserIsDefault = o == nil || !a.outline.maySetUser(s.User)
	}
	values, err := newTokens(s, q.Address, a.account.name)
	if err != nil {
		return nil, err
	}
	b := &builder{answer: a, tokens: values}
	s.Reach = b.reach()
	s.Trust = b.trust()
	s.Login, s.Algorithms = b.login(), b.algorithms()
	if err := errors.Join(b.errs...); err != nil {
		return nil, fmt.Errorf("the SSH configuration for %s: %w\ncorrect that option in ~/.ssh/config", q.Address, err)
	}
	return s, nil
}

func (b *builder) check(option string, err error) {
	if err != nil {
		b.errs = append(b.errs, fmt.Errorf("%s: %w", option, err))
	}
}

func (b *builder) number(option string) int {
	n, err := strconv.Atoi(cmp.Or(b.options.text(strings.ToLower(option)), "0"))
	b.check(option, err)
	return n
}

func (b *builder) reach() Reach {
	o := b.options
	r := Reach{
		Jumps: b.jumps(), PassesSocket: o.on("proxyusefdpass"),
		Family:      map[string]string{"inet": "4", "inet6": "6"}[o.get("addressfamily")],
		BindAddress: o.text("bindaddress"), BindInterface: o.text("bindinterface"),
		Timeout: time.Duration(b.number("ConnectTimeout")) * time.Second, Attempts: b.number("ConnectionAttempts"),
		Shared: o.text("controlpath") != "",
	}
	var lastJump Query
	if len(r.Jumps) > 0 {
		lastJump = r.Jumps[len(r.Jumps)-1]
	}
	b.tokens.setJump(lastJump.Address)
	var err error
	r.Command, err = b.tokens.expandForShell(o.text("proxycommand"))
	b.check("ProxyCommand", err)
	if r.Command == "-" {
		b.check("ProxyCommand", errors.New("a connection over standard input is not supported"))
	}
	return r
}

func (b *builder) jumps() []Query {
	list := b.options.text("proxyjump")
	if list == "" {
		return nil
	}
	list, err := b.tokens.expand(list)
	b.check("ProxyJump", err)
	var hops []Query
	for jump := range strings.SplitSeq(list, ",") {
		// A user's name may have an @ of its own.
		rest := strings.TrimPrefix(strings.TrimSpace(jump), "ssh://")
		at := strings.LastIndex(rest, "@")
		// ssh puts brackets around an IPv4 address too, which url.Parse refuses.
		host := url.URL{Host: rest[at+1:]}
		if host.Hostname() == "" {
			b.check("ProxyJump", fmt.Errorf("%q is not [USER@]HOST[:PORT]", jump))
			continue
		}
		hops = append(hops, Query{Address: host.Hostname(), User: rest[:max(at, 0)], Port: host.Port()})
	}
	return hops
}

func (b *builder) trust() Trust {
	o := b.options
	t := Trust{
		Alias: o.text("hostkeyalias"), Hash: o.on("hashknownhosts"), CheckIP: o.on("checkhostip"),
		UserFiles:     b.files("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2"),
		GlobalFiles:   b.files("globalknownhostsfile", "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2"),
		RevokedFiles:  b.files("revokedhostkeys", "none"),
		SkipLocalhost: o.on("nohostauthenticationforlocalhost"),
		command:       splitWords(o.text("knownhostscommand")), tokens: b.tokens,
	}
	if b.home == "" && len(t.UserFiles) > 0 {
		first := t.UserFiles[0]
		inHome := strings.HasPrefix(first, "~") || isUnder(first, b.account.home)
		t.HomeUnset = inHome && !b.outline.spellsOut("userknownhostsfile", first)
	}
	switch {
	case o.on("stricthostkeychecking"):
		t.Checking = Strict
	case o.off("stricthostkeychecking"):
		t.Checking = Lax
	case o.get("stricthostkeychecking") == "accept-new":
		t.Checking = AcceptNew
	}
	switch {
	case o.get("verifyhostkeydns") != "" && !o.off("verifyhostkeydns") && !isIP(b.tokens['h']):
		t.OtherProof = "VerifyHostKeyDNS"
	case o.on("gssapikeyexchange"):
		t.OtherProof = "GSSAPIKeyExchange"
	}
	return t
}

// HasCommand reports whether there is a KnownHostsCommand.
func (t Trust) HasCommand() bool { return len(t.command) > 0 }

// KnownHostsCommand returns the program and the arguments that print a host's keys, if there is such a command.
// The tokens %H, %I, %f, %t and %K get the values that are given.
func (t Trust) KnownHostsCommand(name, reason, fingerprint, keyType, key string) ([]string, error) {
	argv := slices.Clone(t.command)
	if len(argv) == 0 {
		return nil, nil
	}
	values := t.tokens.with(tokens{'H': name, 'I': reason, 'f': fingerprint, 't': keyType, 'K': key})
	for i := 1; i < len(argv); i++ {
		var err error
		argv[i], err = values.expand(argv[i])
		if err != nil {
			return nil, err
		}
	}
	return argv, nil
}

func (b *builder) login() Login {
	o := b.options
	l := Login{
		Certificates: b.paths("CertificateFile"), IdentitiesOnly: o.on("identitiesonly"), Agent: b.agent(),
		NoDefaultKeys: !slices.Equal(o["identityfile"], b.defaults["identityfile"]),
	}
	if l.NoDefaultKeys {
		l.Identities = b.paths("IdentityFile")
	}
	methods := cmp.Or(o.get("preferredauthentications"), "publickey")
	if o.off("pubkeyauthentication") {
		l.KeysOff = "PubkeyAuthentication"
	} else if !slices.Contains(strings.Split(methods, ","), "publickey") {
		l.KeysOff = "PreferredAuthentications"
	}
	for _, option := range []string{
		"PKCS11Provider", "SecurityKeyProvider", "GSSAPIAuthentication", "HostbasedAuthentication",
	} {
		keyword := strings.ToLower(option)
		if o.text(keyword) != "" && o.get(keyword) != b.defaults.get(keyword) {
			l.OtherWays = append(l.OtherWays, option)
		}
	}
	return l
}

func (b *builder) agent() string {
	value := cmp.Or(b.options.get("identityagent"), "SSH_AUTH_SOCK")
	switch {
	case value == "none":
		return ""
	case value == "SSH_AUTH_SOCK":
		return os.Getenv(value)
	case strings.HasPrefix(value, "$") && !strings.HasPrefix(value, "${"):
		return os.Getenv(value[1:])
	}
	return b.halfExpanded("identityagent", value)
}

func (b *builder) algorithms() Algorithms {
	changed := func(keywords ...string) []string {
		for _, keyword := range keywords {
			if list := b.options.get(keyword); list != b.defaults.get(keyword) {
				return strings.Split(list, ",")
			}
		}
		return nil
	}
	return Algorithms{
		Ciphers: changed("ciphers"), KeyExchanges: changed("kexalgorithms"), MACs: changed("macs"),
		HostKeys: changed("hostkeyalgorithms"), CASignatures: changed("casignaturealgorithms"),
		UserKeys: changed("pubkeyacceptedalgorithms", "pubkeyacceptedkeytypes"), // the name before OpenSSH 8.5
		RSABits:  b.number("RequiredRSASize"),
	}
}
