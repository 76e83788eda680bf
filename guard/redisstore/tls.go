package redisstore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// tlsDialer wants a certificate for the host that it dials, or for one that the URL names.
// Clusters and sentinels often give out IP addresses, while the certificate has only a name.
func tlsDialer(options *redis.Options, named []string, caFile string) (dialFunc, error) {
	shared := options.TLSConfig.Clone()
	if caFile != "" {
		certificates, err := os.ReadFile(caFile)
		if err != nil {
			return nil, err
		}
		shared.RootCAs = x509.NewCertPool()
		if !shared.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(certificates, []byte("\ufeff"))) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", caFile)
		}
	}
	plain := &net.Dialer{Timeout: max(cmp.Or(options.DialTimeout, 5*time.Second), 0)}
	dialAs := func(ctx context.Context, network, address, name string) (net.Conn, error) {
		config := shared.Clone()
		config.ServerName = name
		return (&tls.Dialer{NetDialer: plain, Config: config}).DialContext(ctx, network, address)
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialAs(ctx, network, address, hostOf(address))
		if mismatch, ok := errors.AsType[x509.HostnameError](err); ok {
			for _, other := range named {
				if mismatch.Certificate.VerifyHostname(hostOf(other)) == nil {
					return dialAs(ctx, network, address, hostOf(other))
				}
			}
		}
		return conn, err
	}, nil
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // the dial reports an address without a port
	return host
}
