package sshconfig

import (
	"cmp"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
)

// A Workstation says where ssh and its files are.
type Workstation struct {
	// Program is the path of ssh. It is empty if ssh is not installed.
	Program string
	// Home is $HOME. If it is empty, files are read from the account's home folder, as ssh does.
	Home string
	// SystemFile is the system-wide configuration. It is empty if there is none.
	SystemFile string
}

// ThisWorkstation looks at the environment.
func ThisWorkstation() Workstation {
	var w Workstation
	if home, err := os.UserHomeDir(); err == nil {
		w.Home = filepath.Clean(home)
	}
	program, err := exec.LookPath("ssh")
	if err != nil {
		return w
	}
	w.Program = program
	// An ssh that is installed under a prefix, such as Homebrew's, has its file under that prefix.
	places := []string{"/etc/ssh/ssh_config", filepath.Join(program, "../../etc/ssh/ssh_config")}
	if filepath.Dir(program) != "/usr/bin" {
		places[0], places[1] = places[1], places[0]
	}
	if data := os.Getenv("ProgramData"); data != "" {
		places = append(places, filepath.Join(data, "ssh", "ssh_config"))
	}
	for _, place := range places {
		if exists(place) {
			w.SystemFile = place
			break
		}
	}
	return w
}

// An account is the workstation's user, as the password database has it. Its fields may be empty.
type account struct{ name, home string }

// account is for a workstation without ssh. Otherwise ssh is asked, since it also knows the accounts of a directory.
func (Workstation) account() account {
	me, err := user.Current()
	if err != nil {
		return account{name: os.Getenv("USER")}
	}
	return account{me.Username, me.HomeDir}
}

// userFile returns the path of ~/.ssh/config. It is empty if there is no such file.
func (w Workstation) userFile(a account) string {
	home := cmp.Or(w.Home, a.home)
	path := filepath.Join(home, ".ssh", "config")
	if home == "" || !exists(path) {
		return ""
	}
	return path
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
