package ibm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/manager"
	"github.com/bargemq/barge/cmd/barge/internal/prompt"
	"github.com/bargemq/barge/config"
)

// longestPassword is IBM's limit too.
const longestPassword = 1024

var connectionName = regexp.MustCompile(`^([\w.:-]+)\s*(?:\(\s*(\d+)\s*\))?$`)

// serverAddress turns CHANNEL/TCP/host(port),… into a barge:// address. Barge's clients name no channel.
func serverAddress(mqserver, user string) (string, error) {
	malformed := errBadName.because("MQSERVER is %.100q: set it to one such as APP.SVRCONN/TCP/host(1414), "+
		"since this sample reads no channel table", mqserver)
	parts := strings.Split(mqserver, "/")
	if len(parts) != 3 || parts[0] == "" || !strings.EqualFold(parts[1], "TCP") {
		return "", malformed
	}
	var hosts []string
	for each := range strings.SplitSeq(parts[2], ",") {
		match := connectionName.FindStringSubmatch(strings.TrimSpace(each))
		if match == nil || strings.Contains(match[1], ":") && net.ParseIP(match[1]) == nil {
			return "", malformed
		}
		host := net.JoinHostPort(match[1], cmp.Or(match[2], config.DefaultPort))
		if config.CheckHostPort(host) != nil {
			return "", malformed
		}
		hosts = append(hosts, host)
	}
	if user != "" {
		user = url.QueryEscape(user) + "@" // which leaves no comma to be taken for a second host
	}
	return "barge://" + user + strings.Join(hosts, ","), nil
}

// server returns the manager that MQSERVER names. If there is a user, it reads their password.
func server(user string) (*manager.Handle, error) {
	address, err := serverAddress(os.Getenv("MQSERVER"), user)
	if err != nil {
		return nil, err
	}
	mgr := &manager.Handle{Remote: manager.Remote{Address: address}, Timeout: patience}
	if user != "" {
		mgr.Remote.Password, err = readPassword()
	}
	return mgr, err
}

// isAny reports whether a client's name for a manager fits whichever answers.
func isAny(name string) bool { return name == "" || strings.HasPrefix(name, "*") }

// readPassword asks at a terminal. Otherwise it takes the first line of standard input, and not a byte more.
func readPassword() (string, error) {
	if prompt.Interactive() {
		return prompt.Secret("password")
	}
	var line []byte
	for len(line) <= longestPassword {
		var next [1]byte
		_, err := io.ReadFull(os.Stdin, next[:])
		if errors.Is(err, io.EOF) || next[0] == '\n' {
			return strings.TrimSuffix(string(line), "\r"), nil
		}
		if err != nil {
			return "", err
		}
		line = append(line, next[0])
	}
	return "", fmt.Errorf("the first line of input has over %d bytes: it must be the password", longestPassword)
}
