package clients

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
)

// checkHost keeps out a web page whose own name has been pointed at this machine.
// Such a page has no token, so a request with a verified one may name any host.
func checkHost(r *http.Request) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if auth.TokenInfoFromContext(r.Context()) != nil || local == nil || !isLoopback(local.String()) || isLoopback(r.Host) {
		return nil
	}
	return fmt.Errorf("forbidden: the Host %.100q is not this machine, and without callers only this machine is served; "+
		"to serve behind a proxy, add callers to the policy file and send a bearer token", r.Host)
}

func isLoopback(hostPort string) bool {
	name := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && ip.IsLoopback()
}

var crossOrigin = http.NewCrossOriginProtection()

// checkOrigin keeps out the pages of other sites. A token is no excuse, since a
// proxy may have added it for a browser's cookie.
func checkOrigin(r *http.Request) error {
	if crossOrigin.Check(r) == nil {
		return nil
	}
	// nginx's $host has lost the port. A browser that says where a request comes from is believed.
	origin, err := url.Parse(r.Header.Get("Origin"))
	sameName := err == nil && r.Host != "" && strings.EqualFold(origin.Hostname(), r.Host)
	if sameName && !isLoopback(r.Host) && r.Header.Get("Sec-Fetch-Site") == "" {
		return nil
	}
	return fmt.Errorf("forbidden: a cross-origin request, from the Origin %.100q to the Host %.100q; "+
		"if that is this server's own address, the proxy must pass on the Host header", r.Header.Get("Origin"), r.Host)
}
