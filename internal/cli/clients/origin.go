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

const addCallers = "without callers only this machine is served; to serve behind a proxy, add callers to the policy file and send a bearer token"

// checkHost keeps out of a loopback address what is not from this machine: a web page whose
// own name has been pointed at it, and a proxy's clients. A verified token may come from anywhere.
func checkHost(r *http.Request) error {
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	if auth.TokenInfoFromContext(r.Context()) != nil || local == nil || !isLoopback(local.String()) {
		return nil
	}
	if !isLoopback(r.Host) {
		return fmt.Errorf("forbidden: the Host %.100q is not this machine, and %s", r.Host, addCallers)
	}
	for _, client := range forwardedFor(r.Header) {
		if !isLoopback(client) {
			return fmt.Errorf("forbidden: a proxy has passed this request on for %.100q, and %s", client, addCallers)
		}
	}
	return nil
}

// forwardedFor returns each address that a header gives for the client. The client may
// have made some up, but cannot take out the proxy's.
func forwardedFor(header http.Header) (addresses []string) {
	for _, name := range []string{"X-Forwarded-For", "X-Real-Ip"} {
		addresses = append(addresses, itemsOf(header, name)...)
	}
	for _, pair := range itemsOf(header, "Forwarded") {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(key, "for") {
			addresses = append(addresses, strings.Trim(value, `"`))
		}
	}
	return addresses
}

func itemsOf(header http.Header, name string) []string {
	return strings.FieldsFunc(strings.Join(header.Values(name), ","), func(r rune) bool { return strings.ContainsRune(",; \t", r) })
}

// isLoopback takes a host with or without a port.
func isLoopback(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() // the end of a bare IPv6 address would pass for a port
	}
	name := (&url.URL{Host: host}).Hostname()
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
