package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// draft is the init command.
func draft(ctx context.Context, f *flags, server policyops.Server) error {
	if strings.EqualFold(filepath.Ext(f.config), ".json") {
		return errors.New("the draft is YAML, since it needs comments; give it a name that ends in .yaml")
	}
	dir := filepath.Dir(f.config)
	lockPath := lockOf(f.config)
	for _, path := range []string{f.config, lockPath} {
		if exists(path) && !f.force {
			return fmt.Errorf("%s exists; --force replaces it", path)
		}
	}
	if err := f.complete(&server); err != nil {
		return err
	}
	o, err := f.tryDraft(ctx, dir, server)
	if err != nil {
		return err
	}
	var resources []string
	for _, resource := range o.Resources {
		resources = append(resources, resource.URI)
	}
	for _, template := range o.Templates {
		resources = append(resources, template.URITemplate)
	}
	lock, err := o.lock()
	if err != nil {
		return err
	}
	if err := lock.Write(lockPath); err != nil {
		return err
	}
	if err := os.WriteFile(f.config, draftFile(server, filepath.Base(lockPath), o.Tools, resources, o.Prompts), 0o600); err != nil {
		return err
	}
	fmt.Printf("Wrote %s and %s. All %d tools are off: remove the # before those that the agent may use.\n", f.config, lockPath, len(o.Tools))
	return nil
}

const usualLock = "tools.lock"

// lockOf returns the path of a draft's lock file. A second policy in a folder gets its own.
func lockOf(config string) string {
	usual := filepath.Join(filepath.Dir(config), usualLock)
	own := strings.TrimSuffix(config, filepath.Ext(config)) + "." + usualLock
	if exists(own) || exists(usual) && !exists(config) {
		return own
	}
	return usual
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// complete adds the flags to a server's entry.
func (f *flags) complete(server *policyops.Server) (err error) {
	if server.Command == nil && !strings.Contains(server.URL, "://") && !strings.HasPrefix(server.URL, "${") {
		return errors.New("give a URL that starts with https:// or http://, or put -- before a command")
	}
	server.Env, server.Headers = map[string]string{}, map[string]string{}
	for _, variable := range f.env {
		name, value, hasValue := strings.Cut(variable, "=")
		server.Env[name] = value
		if !hasValue {
			server.Env[name] = "${" + name + "}"
		}
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return errors.New("write a header as 'NAME: TEXT'")
		}
		server.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	// The program will start in the file's directory, and was named from this one.
	if server.Command != nil && filepath.Dir(f.config) != "." && isLiteralPath(server.Command[0]) {
		server.Command[0], err = filepath.Abs(server.Command[0])
	}
	return err
}

// isLiteralPath is false for a name that PATH resolves, and for a variable.
func isLiteralPath(program string) bool {
	return filepath.Base(program) != program && !strings.HasPrefix(program, "${")
}

// tryDraft reaches the server through a file with no tools, so that variables
// and paths mean what they will mean to serve.
func (f *flags) tryDraft(ctx context.Context, dir string, server policyops.Server) (*offer, error) {
	scratch, err := os.CreateTemp(dir, ".draft-*.yaml")
	if err != nil {
		return nil, err
	}
	defer os.Remove(scratch.Name())
	_, err = scratch.Write(draftFile(server, usualLock, nil, nil, nil))
	if err := errors.Join(err, scratch.Close()); err != nil {
		return nil, err
	}
	file, err := policyfile.Load(scratch.Name(), &policyfile.Options{NoAudit: true, Logger: slog.New(slog.DiscardHandler)})
	if inReach, ok := errors.AsType[*policyops.InReachError](err); ok {
		return nil, fmt.Errorf("the policy, its lock file, state and audit log would lie in %s, which the command names, so the agent could rewrite them. "+
			"Name a folder that does not hold them, or put them elsewhere with -c FILE; a relative path in the command starts at that file", inReach.Folder)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return f.inspect(ctx, file)
}
