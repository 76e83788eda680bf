// Package config reads a database's address and its [readonly.Policy] from a
// YAML or JSON file, in the format of SafeDB MCP with some further keys:
//
//	database:
//	  type: postgres
//	  url: postgres://reader:${DB_PASSWORD}@db.example.com/shop
//	access:
//	  schemas:
//	    public:
//	      allow_tables: [users, orders]
//	      column_masks: {users.email: email}
//
// docs/sql-config.md lists every key. This package links all the engines; a program
// that needs only one can write its policy in Go instead.
package config

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

// A Config is the content of a file. Its fields may be changed before
// [Config.Open]. Printing it shows no password and no salt.
type Config struct {
	Policy  readonly.Policy
	Options readonly.Options
	// Setup holds the declared tools and the claims for stdio. See [Config.AddTools].
	Setup sqltools.Setup
	// Writes holds the writes section and the declared tools that write. See [Config.OpenWriter].
	Writes sqlwrite.Rules
	// AuditPath is where the file wants the audit log, with "/dev/stderr" for standard
	// error. Opening that is up to you, and audit.Open takes either.
	AuditPath string
	// AuditPathIsDefault says that the file names none.
	AuditPathIsDefault bool
	// State is where the file wants the lookup budget and table limits kept: the whole
	// path of a SQLite file, [InMemory], or "" if it does not say.
	State string
	// OpenState gives Policy.State a store, unless it has one. It is called when the
	// policy, or an edit of it, first has something to count. By default the file
	// that State names is opened, and stays open until the program ends.
	OpenState func() (state.Records, error)
	// Reloaded, if set, is called when [Config.Follow] has applied an edit, before any
	// call runs under it.
	Reloaded func()
	// ReloadFailed, if set, is called when it could not, and so refuses every call.
	ReloadFailed func(error)

	open func(address string, opts *readonly.Options) (*readonly.DB, error)
	// Behind a pointer, fmt cannot print the address.
	address *string
	// writerAddress is nil without a writes section, and writer until that is opened.
	writerAddress *string
	writer        *sqlwrite.Writer
	engine        string
	// mentions say where the policy's names stand in the file.
	mentions []mention
	// path is the file, and digest that of what it held.
	path   string
	digest *[sha256.Size]byte
	// piped says that the file could be read only once, and so has no edits.
	piped bool
}

// Address returns the database's absolute path, or its URL, which may hold a password.
func (c *Config) Address() string {
	if c.engine != "sqlite" {
		return *c.address
	}
	path, err := filepath.Abs(*c.address)
	if err != nil {
		return *c.address // without a working directory it cannot be opened either
	}
	return path
}

// Load reads a file of at most 1 MiB: JSON if its name ends in .json, else YAML.
// It expands ${VAR} and ${VAR:-default} from the environment, and does not touch
// the database. An error names the line, and holds no secret.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, document.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	c, err := parse(data, document.IsJSON(path), os.LookupEnv)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	path, err = filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	c.piped = !info.Mode().IsRegular()
	c.locate(path)
	return c, nil
}

// locate takes the whole path of the file. The lock and the state are found from
// there: if the working directory chose them, a start in another one would begin afresh.
func (c *Config) locate(path string) {
	c.path = path
	switch lock := c.Policy.Lock; {
	case lock == "":
		c.Policy.Lock = strings.TrimSuffix(path, filepath.Ext(path)) + ".lock"
	case !filepath.IsAbs(lock):
		c.Policy.Lock = filepath.Join(filepath.Dir(path), lock)
	}
	if c.namesStateFile() && !filepath.IsAbs(c.State) {
		c.State = filepath.Join(filepath.Dir(path), c.State)
	}
}

// Open connects to the database and checks the policy against it. Close the DB
// when you are done with the Reader.
func (c *Config) Open(ctx context.Context) (*readonly.DB, *readonly.Reader, error) {
	if c.open == nil {
		return nil, nil, errors.New("the Config did not come from Load")
	}
	db, err := c.open(*c.address, &c.Options)
	if err != nil {
		return nil, nil, c.inFileTerms(err)
	}
	c.Policy.State, err = c.stateFor(c, c.Policy.State)
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	reader, err := readonly.NewReader(ctx, db, c.Policy)
	if err != nil {
		return nil, nil, errors.Join(c.inFileTerms(err), db.Close())
	}
	return db, reader, nil
}

// AddTools adds the built-in and the declared tools to server, with the Reader
// from [Config.Open]. opts may be nil.
func (c *Config) AddTools(ctx context.Context, server *mcp.Server, reader *readonly.Reader, opts *sqltools.Options) (*sqltools.Set, error) {
	set := sqltools.NewSet(server, reader, opts)
	if err := set.Update(ctx, c.Setup); err != nil {
		return nil, c.inFileTerms(err)
	}
	return set, nil
}
