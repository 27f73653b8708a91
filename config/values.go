package config

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A Size is a number of bytes. Users may write it with a unit: 64KiB, 2GB.
type Size int64

func parseSize(text string) (Size, error) {
	n, err := humanize.ParseBytes(strings.ReplaceAll(text, "_", ""))
	// A comma is a decimal point to half the world.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is not a size such as 65536, 64KiB or 2GB", text)
	}
	return Size(n), nil
}

// A Duration is written with a unit: 500ms, 10s, 1h30m.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a length of time such as 30s, 10m or 48h", text)
	}
	*d = Duration(parsed)
	return nil
}

// Networks lists IP addresses and CIDR networks.
type Networks []string

// Contains reports whether addr is one of them, or in one.
func (n Networks) Contains(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && slices.ContainsFunc(n, func(text string) bool {
		network, err := parseNetwork(text)
		return err == nil && network.Contains(tcp.AddrPort().Addr().Unmap().WithZone(""))
	})
}

func parseNetwork(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return network, fmt.Errorf("%.64q is not an IP address such as 10.1.0.7 or a network such as 10.1.0.0/16", text)
	}
	return network, nil
}

func (n Networks) check() error {
	if len(n) > maxAllowed {
		return fmt.Errorf("the list has %d entries: use at most %d", len(n), maxAllowed)
	}
	for _, text := range n {
		if _, err := parseNetwork(text); err != nil {
			return err
		}
	}
	return nil
}

// WithPort returns address, with the default port if it names none.
func WithPort(address string) string {
	if _, err := netip.ParseAddr(address); err == nil || !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
		return net.JoinHostPort(strings.Trim(address, "[]"), DefaultPort)
	}
	return address
}

// CheckHostPort refuses what could not be listened on or dialled.
func CheckHostPort(address string) error {
	host, port, err := net.SplitHostPort(WithPort(address))
	number, _ := strconv.Atoi(port)
	stray := strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune("/(),@", r) })
	portAlone := strings.Trim(host, "0123456789") == ""
	if err != nil || portAlone || stray || number < 1 || number > math.MaxUint16 || len(address) > maxText {
		return fmt.Errorf("%.64q is not of the form HOST:PORT, such as 127.0.0.1:1414, 0.0.0.0:1414 or hq.example.com:1414", address)
	}
	return nil
}
