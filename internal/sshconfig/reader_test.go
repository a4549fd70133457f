//go:build unix

package sshconfig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func write(t *testing.T, path, content string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content+"\n"), 0o700))
	return path
}

// newWorkstation has the real ssh, and a $HOME that is not the account's. An empty text stands for no file.
func newWorkstation(t *testing.T, user, system string) Workstation {
	program, err := exec.LookPath("ssh")
	if err != nil {
		t.Skip("ssh is not installed")
	}
	w := Workstation{Program: program, Home: filepath.Join(t.TempDir(), "my home")}
	t.Setenv("HOME", w.Home)
	if user != "" {
		write(t, w.Home+"/.ssh/config", user)
	}
	if system != "" {
		w.SystemFile = write(t, t.TempDir()+"/ssh_config", system)
	}
	return w
}

func settingsOf(t *testing.T, r *Reader, address string) *Settings {
	t.Helper()
	s, err := r.For(t.Context(), Query{Address: address})
	check(t, err)
	return s
}

func TestTheFilesOfHomeGoBeforeTheSystems(t *testing.T) {
	w := newWorkstation(t, "Include relative ~/tilde\nHost other\nPort 1",
		"Include system.d/*\nUser system\nMatch final all\nConnectTimeout 1m")
	write(t, w.Home+"/.ssh/relative", "User mine")
	write(t, w.Home+"/tilde", "HostName %h.example")
	write(t, filepath.Dir(w.SystemFile)+"/system.d/port", "Port 2")
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	s := settingsOf(t, NewReader(w), "a")
	same(t, fmt.Sprintf("%s@%s:%s %s", s.User, s.HostName, s.Port, s.Reach.Timeout), "mine@a.example:2 1m0s")
	left, err := os.ReadDir(temporary)
	check(t, err)
	same(t, len(left), 0)
}

func TestPathsAreInHomeUnlessTheyAreSpelledOut(t *testing.T) {
	me := Workstation{}.account()
	w := newWorkstation(t, `IdentityFile ~/%u-%r-%h-%n-%p-%%
		IdentityFile ${HOME}/b
		CertificateFile %d/c
		IdentityAgent ~/agent
		RevokedHostKeys ~/revoked
		GlobalKnownHostsFile ~/global relative
		UserKnownHostsFile ~/%h %d/y ${HOME}/z "/with space/file" `+me.home+`/spelled-out
		HostName b
		User u`, "")
	s := settingsOf(t, NewReader(w), "a")
	got := [][]string{
		s.Login.Identities, s.Login.Certificates, {s.Login.Agent}, s.Trust.RevokedFiles, s.Trust.GlobalFiles,
		s.Trust.UserFiles,
	}
	home := w.Home + "/"
	want := [][]string{
		{home + me.name + "-u-b-a-22-%", home + "b"}, {home + "c"}, {home + "agent"}, {home + "revoked"},
		{home + "global", "relative"},
		{home + "b", home + "y", home + "z", "/with space/file", me.home + "/spelled-out"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheConnectionHashIsThatOfSSH(t *testing.T) {
	w := newWorkstation(t, "UserKnownHostsFile /%C\nIdentityFile /%C", "")
	s := settingsOf(t, NewReader(w), "a")
	same(t, s.Login.Identities[0], s.Trust.UserFiles[0])
}

// Older versions of ssh print these options as they were written, and one under another name.
func TestTheAnswerOfAnOlderSSH(t *testing.T) {
	s, err := newSettings(Query{Address: "a"}, answer{
		options: parseOptions("hostname b\nuser u\nuserknownhostsfile ~/.ssh/%h %d/two\nidentityagent ~/%u\n" +
			"pubkeyacceptedkeytypes ssh-ed25519\nstricthostkeychecking yes\n"),
		outline: &outline{}, account: account{"me", "/home/me"}, home: "/work",
	})
	check(t, err)
	same(t, fmt.Sprintln(s.Trust.UserFiles, s.Login.Agent, s.Algorithms.UserKeys, s.Trust.Checking == Strict),
		"[/work/.ssh/b /work/two] /work/me [ssh-ed25519] true\n")
}

func TestWithoutHomeTheAccountsFilesAreOnlyRead(t *testing.T) {
	for _, c := range []struct {
		accountHome, printed, first string
		unset                       bool
	}{
		{"/home/me", "/home/me/.ssh/known_hosts", "/home/me/.ssh/known_hosts", true},
		{"/home/me", "/srv/known_hosts", "/srv/known_hosts", false},
		{"", "", "~/.ssh/known_hosts", true},
	} {
		s, err := newSettings(Query{Address: "a"}, answer{
			options: options{"userknownhostsfile": {c.printed}},
			outline: &outline{}, account: account{"me", c.accountHome},
		})
		check(t, err)
		same(t, s.Trust.UserFiles[0], c.first)
		same(t, s.Trust.HomeUnset, c.unset)
	}
}

func TestAWorkstationWithoutAWorkingSSH(t *testing.T) {
	broken := write(t, t.TempDir()+"/ssh", "#!/bin/sh\necho No user exists for uid 1234 >&2; exit 255")
	for program, cause := range map[string]string{"": "ssh is not installed", broken: "No user exists"} {
		w := Workstation{Program: program, Home: t.TempDir()}
		s := settingsOf(t, NewReader(w), "a")
		same(t, fmt.Sprintln(s.HostName, s.Port, s.UserIsDefault, s.Login.NoDefaultKeys), "a 22 true false\n")
		same(t, s.Trust.UserFiles[0], w.Home+"/.ssh/known_hosts")
		write(t, w.Home+"/.ssh/config", "# only a comment")
		settingsOf(t, NewReader(w), "a")
		write(t, w.Home+"/.ssh/config", "Port 2")
		_, err := NewReader(w).For(t.Context(), Query{Address: "a"})
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "OpenSSH client") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnAddressIsNeverAnOptionOrAShellLine(t *testing.T) {
	r := NewReader(Workstation{Home: t.TempDir()})
	for _, address := range []string{"-oPort=2", "u@a", "ssh://a", "a b", "a;b", ""} {
		if _, err := r.For(t.Context(), Query{Address: address}); err == nil {
			t.Errorf("%q is accepted", address)
		}
	}
}

func TestTheLocalUserIsADefaultUnlessALineNamesIt(t *testing.T) {
	same(t, settingsOf(t, NewReader(newWorkstation(t, "Host b\nUser other", "")), "a").UserIsDefault, true)
	named := "User " + Workstation{}.account().name
	same(t, settingsOf(t, NewReader(newWorkstation(t, named, "")), "a").UserIsDefault, false)
}

// countCalls puts a script in front of ssh, and returns how often ssh has been asked about a host.
func countCalls(t *testing.T, w *Workstation) func() int {
	dir := t.TempDir()
	t.Setenv("REAL_SSH", w.Program)
	w.Program = write(t, dir+"/ssh", "#!/bin/sh\nprintf . >>\"$0.calls\"; exec \"$REAL_SSH\" \"$@\"")
	return func() int {
		calls, err := os.ReadFile(dir + "/ssh.calls")
		check(t, err)
		return len(calls) - 1 // the first call asks for the defaults
	}
}

func TestHostsShareAnAnswerOnlyIfItIsSureToBeTheSame(t *testing.T) {
	for config, c := range map[string]struct {
		calls int
		last  string
	}{
		"Host github.com\nHostName ssh.github.com\nHost *\nControlPath ~/%C\nIdentityFile /%h": {2, "h4:22 [/h4]"},
		"Host=h4\nPort 2":                       {3, "h4:2 []"},
		"Host * !?4\nPort 2":                    {3, "h4:22 []"},
		"Match originalhost h4\nPort 2":         {4, "h4:2 []"},
		"HostName h1":                           {4, "h1:22 []"},
		"HostName %h.example":                   {4, "h4.example:22 []"},
		"Include more\nMatch final all\nPort 3": {3, "h4:2 []"},
	} {
		t.Run(config, func(t *testing.T) {
			w := newWorkstation(t, config, "")
			write(t, w.Home+"/.ssh/more", "Host *4\nPort 2")
			calls, r := countCalls(t, &w), NewReader(w)
			var s *Settings
			for _, address := range []string{"h1", "h1", "h2", "h3", "h4"} {
				s = settingsOf(t, r, address)
			}
			same(t, fmt.Sprintf("%s:%s %v", s.HostName, s.Port, s.Login.Identities), c.last)
			same(t, calls(), c.calls)
		})
	}
}

// Each text has the kinds of line that such a system ships with.
func TestStockFilesCauseNoErrorAndTwoCalls(t *testing.T) {
	for name, system := range map[string]string{
		"Debian with systemd": `Include /nowhere/*.conf
			Host unix/* vsock/* machine/*
			ProxyCommand /usr/lib/systemd/systemd-ssh-proxy %h %p
			ProxyUseFdpass yes
			Host *
			SendEnv LANG LC_*
			HashKnownHosts yes
			GSSAPIAuthentication yes`,
		"Red Hat": `Match final all
			Ciphers aes256-gcm@openssh.com,chacha20-poly1305@openssh.com,aes256-ctr
			MACs hmac-sha2-256-etm@openssh.com,umac-128-etm@openssh.com
			KexAlgorithms curve25519-sha256,ecdh-sha2-nistp256,diffie-hellman-group18-sha512
			PubkeyAcceptedKeyTypes ecdsa-sha2-nistp256,ssh-ed25519,rsa-sha2-256
			GSSAPIAuthentication yes
			ForwardX11Trusted yes`,
		"macOS": "Host *\nSendEnv LANG LC_*\nCiphers ^aes128-gcm@openssh.com",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkstation(t, "", system)
			calls, r := countCalls(t, &w), NewReader(w)
			for i := range 1000 {
				address := fmt.Sprintf("10.0.%d.%d", i/250, i%250)
				s := settingsOf(t, r, address)
				same(t, s.HostName+s.Reach.Command+s.Login.KeysOff+s.Trust.OtherProof, address)
				same(t, s.Reach.Timeout, time.Duration(0))
			}
			same(t, calls(), 2)
			same(t, settingsOf(t, r, "a").Algorithms.Ciphers == nil, name == "Debian with systemd")
		})
	}
}
