package redisstore

import (
	"errors"
	"net"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

// An Address says where Redis is, for [Open].
type Address struct {
	// URL is such as redis://user:password@host:6379/0, or rediss://… for TLS. The host may
	// be a lone server or any node of a cluster. Several, with commas between them, are
	// nodes of one cluster. The user and the password are always those of the data's servers.
	URL string
	// Sentinel, if it is set, makes the URL's hosts sentinels.
	Sentinel Sentinel
	// CAFile holds the certificates, in PEM, that TLS trusts in place of the system's.
	CAFile string
}

// Sentinel says what to ask the sentinels for, and how to sign in to them.
type Sentinel struct {
	Master             string
	Username, Password string
}

// Validate finds what is wrong with an address without using it. Its errors hold no password.
func (a Address) Validate() error {
	_, _, err := a.parse()
	return err
}

// Passwords returns those that the address holds, for redaction.
func (a Address) Passwords() (passwords []string) {
	if options, _, err := a.parse(); err == nil && options.Password != "" {
		passwords = append(passwords, options.Password)
	}
	if a.Sentinel.Password != "" {
		passwords = append(passwords, a.Sentinel.Password)
	}
	return passwords
}

// urlParts are what comes before a URL's hosts, the hosts, and what follows.
var urlParts = regexp.MustCompile(`(?is)^(rediss?://(?:[^/?#]*@)?)([^/?#]*)(.*)$`)

// go-redis's own message may hold the password.
var errURL = errors.New("the URL is not like redis://user:password@host:6379/0, or rediss:// for TLS, with commas between several hosts")

// parse returns the options that all servers share, and each host with its port.
func (a Address) parse() (options *redis.Options, hosts []string, err error) {
	urls, err := a.urlOfEachHost()
	if err != nil {
		return nil, nil, err
	}
	for _, url := range urls {
		if options, err = redis.ParseURL(url); err != nil {
			return nil, nil, errURL
		}
		hosts = append(hosts, options.Addr)
	}
	switch hasSentinels := a.Sentinel != (Sentinel{}); {
	case hasSentinels && a.Sentinel.Master == "":
		return nil, nil, errors.New("the master's name is missing")
	case hasSentinels && options.Network != "tcp":
		return nil, nil, errURL
	case a.Sentinel.Username != "" && a.Sentinel.Password == "":
		return nil, nil, errors.New("the sentinels' user has no password")
	case !hasSentinels && len(hosts) > 1 && options.DB != 0:
		return nil, nil, errors.New("several hosts without a sentinel's master are a cluster, which has only the database 0")
	case a.CAFile != "" && options.TLSConfig == nil:
		return nil, nil, errors.New("certificates are given, but only a URL with rediss:// uses TLS")
	}
	return options, hosts, nil
}

func (a Address) urlOfEachHost() (urls []string, err error) {
	parts := urlParts.FindStringSubmatch(a.URL)
	if parts == nil {
		return []string{a.URL}, nil // such as unix://
	}
	before, hosts, after := parts[1], strings.Split(parts[2], ","), parts[3]
	defaultPort := ":6379"
	if a.Sentinel.Master != "" {
		defaultPort = ":26379"
	}
	for _, host := range hosts {
		host = strings.TrimSpace(host)
		if host == "" && len(hosts) > 1 {
			return nil, errURL
		}
		if !strings.Contains(host, ":") || strings.HasSuffix(host, "]") {
			host += defaultPort
		}
		if _, _, err := net.SplitHostPort(host); err != nil {
			return nil, errURL
		}
		urls = append(urls, before+host+after)
	}
	return urls, nil
}
