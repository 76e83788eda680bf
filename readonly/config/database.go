package config

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/mysql"
	"github.com/mcpguard/mcpguard/readonly/postgres"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

// A server is a kind of database that has a URL.
type server struct {
	open    func(string, *readonly.Options) (*readonly.DB, error)
	schemes []string
	port    int
	// The URL's parameters for a Unix socket and for TLS, with the latter's values.
	socket, tls, verified, plain string
}

var (
	postgresServer = server{postgres.Open, []string{"postgres", "postgresql"}, 5432, "host", "sslmode", "verify-full", "disable"}
	mysqlServer    = server{mysql.Open, []string{"mysql", "mariadb"}, 3306, "socket", "tls", "true", "false"}
)

// readDatabase returns the key ssl, which holds for the writing account too.
func (c *Config) readDatabase(v document.Value) document.Value {
	s := v.Section("type", "url", "host", "port", "database", "user", "password", "ssl", "path",
		"max_connections", "require_read_only_account")
	c.Options.MaxConns = s.Get("max_connections").Number(1000)
	c.Options.RequireReadOnlyAccount = s.Get("require_read_only_account").Flag(false)
	// As in SafeDB, a key that the type or the URL makes needless is checked and then ignored.
	for _, key := range []string{"url", "host", "database", "user", "password", "path"} {
		s.Get(key).Text()
	}
	port, ssl := s.Get("port").Number(65535), s.Get("ssl").Flag(false)

	kind := postgresServer
	c.engine = cmp.Or(s.Get("type").OneOf("postgres", "mysql", "mariadb", "sqlite"), "postgres")
	switch c.engine {
	case "mysql", "mariadb":
		kind = mysqlServer
	case "sqlite":
		path := s.Get("path")
		if !path.Given() {
			path = s.Get("url")
		}
		if !path.Given() {
			v.Fail("needs a path")
		}
		c.open, c.address = sqlite.Open, new(strings.TrimPrefix(path.Name(), "file:"))
		return s.Get("ssl")
	}
	c.Options.RequireTLS = ssl
	c.open, c.address = kind.open, new(kind.withTLS(kind.url(s, port), s.Get("ssl")))
	return s.Get("ssl")
}

// withTLS returns the URL with what the key ssl asks for.
func (k server) withTLS(u *url.URL, key document.Value) string {
	// The engine judges the settings as its driver parsed them. The last case below
	// only gives the common spellings an earlier message, with their line.
	ssl := key.Flag(false)
	switch inURL := u.Query().Get(k.tls); {
	case inURL == "" && ssl:
		addParameter(u, k.tls, k.verified)
	case inURL == "" && key.Given():
		addParameter(u, k.tls, k.plain)
	case ssl && slices.Contains([]string{k.plain, "allow", "prefer", "preferred"}, inURL):
		key.Fail("is true, but the URL's %s permits a connection without TLS", k.tls)
	}
	return u.String()
}

func (k server) url(s document.Section, port int) *url.URL {
	if v := s.Get("url"); v.Given() {
		u, err := url.Parse(strings.TrimSpace(v.URL()))
		switch {
		// Either of the last two is the tail of a password that ended the host early.
		case err != nil || u.Opaque != "" || u.Fragment != "" || strings.Contains(u.Path, "@"):
			v.Fail("is not a valid URL; percent-encode any of @ / ? # %% in the password, or put the password in a ${VARIABLE} of its own")
		case !slices.Contains(k.schemes, u.Scheme):
			v.Fail("must start with %s://, or else set database.type", k.schemes[0])
		default:
			return u
		}
		return &url.URL{}
	}
	host, user, database := s.Get("host").Name(), s.Get("user").Name(), s.Get("database").Name()
	if host == "" || user == "" || database == "" {
		s.Fail("needs a url, or host, database and user, or a path with type: sqlite")
	}
	u := &url.URL{Scheme: k.schemes[0], User: url.User(user), Path: "/" + database}
	if password := s.Get("password"); password.Given() {
		u.User = url.UserPassword(user, password.Text())
	}
	if strings.HasPrefix(host, "/") {
		addParameter(u, k.socket, host)
		host = ""
	}
	u.Host = net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(cmp.Or(port, k.port)))
	if parsed, err := url.Parse(u.String()); err != nil || parsed.Host != u.Host || strings.Count(host, ":") == 1 {
		s.Get("host").Fail("must be a host's name or address alone, or the path of a Unix socket")
	}
	return u
}

// addParameter leaves the others as they are written.
func addParameter(u *url.URL, name, value string) {
	if u.RawQuery != "" {
		u.RawQuery += "&"
	}
	u.RawQuery += name + "=" + document.Escape(value)
}
