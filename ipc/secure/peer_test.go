package secure

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSubjects(t *testing.T) {
	c := &x509.Certificate{Subject: pkix.Name{CommonName: "till7", Organization: []string{"Shop, Ltd"}, OrganizationalUnit: []string{"a", "b"}}, DNSNames: []string{"till7.example.com"}}
	for peer, want := range map[Peer]bool{
		"CN=till7": true, "cn = till*, ou=b": true, `O=Shop\, Ltd`: true, "DNS=*.example.com": true, "CN=*ll*": true,
		"CN=till": false, "CN=TILL7": false, "CN=till7,OU=c": false, "C=*": false, "DNS=*.example.org": false,
	} {
		require.NoError(t, peer.Check())
		require.Equal(t, want, peer.Names(c), peer)
		require.False(t, peer.Pins(c))
	}
	for _, peer := range []Peer{"", "till7", "CN=", "CN=a*b", "EMAIL=x", "CN=a,", "sha256:abc"} {
		require.Error(t, peer.Check(), peer)
		require.False(t, peer.Names(c), peer)
	}
}
