package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/slipway-k8s/slipway/config"
)

type wizardFile struct {
	Name    string       `yaml:"cluster_name"`
	Version string       `yaml:"kubernetes_version"`
	KeyPath string       `yaml:"ssh_key_path,omitempty"`
	Nodes   []wizardNode `yaml:"nodes"`
}

type wizardNode struct {
	Address  string   `yaml:"address"`
	Internal string   `yaml:"internal_address,omitempty"`
	Name     string   `yaml:"hostname_override,omitempty"`
	Port     string   `yaml:"port,omitempty"`
	User     string   `yaml:"user"`
	Roles    []string `yaml:"role,flow"`
}

// An interview asks questions. After one question gets no answer, it asks no more.
type interview struct {
	*program
	err error
}

// get asks again until check, if there is one, accepts the answer.
func (i *interview) get(question, otherwise string, check func(string) error) string {
	if otherwise != "" {
		question += " [" + otherwise + "]"
	}
	for i.err == nil {
		var answer string
		answer, i.err = i.ask(question + ": ")
		answer = cmp.Or(answer, otherwise)
		if i.err != nil || check == nil {
			return answer
		}
		err := check(answer)
		if err == nil {
			return answer
		}
		fmt.Fprintln(i.stderr, " ", err)
	}
	return ""
}

// wizard checks each answer by validating the file that it would give.
func (p *program) wizard(version config.Version) (string, error) {
	i := &interview{program: p}
	var f wizardFile
	set := func(field *string, path string) func(string) error {
		return func(answer string) error {
			*field = answer
			return f.problemAt(path)
		}
	}
	f.Name = i.get("Name of the cluster", "local", nil)
	i.get("Kubernetes version", version.String(), set(&f.Version, "kubernetes_version"))
	f.KeyPath = i.get("SSH private key (empty: the key that ssh would use)", "", nil)
	count, _ := strconv.Atoi(i.get("Number of hosts", "1", func(answer string) error {
		if n, err := strconv.Atoi(answer); err != nil || n < 1 {
			return errors.New("enter a number of 1 or more")
		}
		return nil
	}))
	user, roles := "", "controlplane etcd worker"
	for k := 0; k < count && i.err == nil; k++ {
		f.Nodes = append(f.Nodes, wizardNode{})
		n, host, at := &f.Nodes[k], fmt.Sprintf("Host %d: ", k+1), fmt.Sprintf("nodes[%d].", k)
		i.get(host+"address", "", set(&n.Address, at+"address"))
		i.get(host+"SSH port (empty: 22)", "", set(&n.Port, at+"port"))
		user = i.get(host+"SSH user", user, set(&n.User, at+"user"))
		i.get(host+"roles", roles, func(answer string) error {
			n.Roles = strings.Fields(strings.ReplaceAll(answer, ",", " "))
			return f.problemAt(at + "role")
		})
		i.get(host+"node name (empty: its address)", "", set(&n.Name, at+"hostname_override"))
		i.get(host+"internal address, for the other hosts (empty: the same address)", "",
			set(&n.Internal, at+"internal_address"))
		roles = "worker"
	}
	if i.err != nil {
		return "", i.err
	}
	text, invalid := f.encode()
	if invalid != nil {
		// Write the file anyway, so that the user's answers are not lost.
		p.log.Warnf("correct this before `slipway up`: %v", invalid)
	}
	return text, nil
}

func (f wizardFile) encode() (text string, invalid error) {
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(f), encoder.Close()); err != nil {
		return "", err
	}
	_, invalid = config.Parse("the file", []byte(out.String()))
	return out.String(), invalid
}

func (f wizardFile) problemAt(path string) error {
	_, err := f.encode()
	if invalid, ok := errors.AsType[*config.InvalidError](err); ok {
		for _, problem := range invalid.Problems {
			if strings.HasPrefix(problem.Path, path) {
				return errors.New(problem.Message)
			}
		}
	}
	return nil
}
