package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

type settingsKey struct{}

// WithSettings returns a context under which each statement, or each transaction
// that a handler begins, runs with these settings and those of ctx. They end with
// the transaction, so neither the pool nor a pooler passes them on. This is how a
// row-security policy learns who is asking.
//
// A name is a custom one with a dot, such as "app.tenant", or one of role,
// search_path, timezone, application_name, statement_timeout and lock_timeout.
// Under any other, statements fail. Values are bound, and never read as SQL.
// A [readonly.Reader] applies them too, but keeps its own search path and time-outs.
func WithSettings(ctx context.Context, settings map[string]string) context.Context {
	merged := map[string]string{}
	outer, _ := ctx.Value(settingsKey{}).(map[string]string)
	maps.Copy(merged, outer)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		merged[strings.ToLower(name)] = settings[name]
	}
	return context.WithValue(ctx, settingsKey{}, merged)
}

// harmlessSettings bear neither on read-only mode nor on how a text is read.
var harmlessSettings = engine.WordSet("role search_path timezone application_name statement_timeout lock_timeout")

func settingsOf(ctx context.Context) (map[string]string, error) {
	settings, _ := ctx.Value(settingsKey{}).(map[string]string)
	for name := range settings {
		if custom := strings.Contains(name, ".") && name != saltSetting; !custom && !harmlessSettings[name] {
			return nil, fmt.Errorf("postgres.WithSettings cannot set %q; use a custom name such as app.tenant", name)
		}
	}
	return settings, nil
}

// checkSettings keeps a statement from running silently as someone else.
func (c *conn) checkSettings(ctx context.Context) error {
	settings, err := settingsOf(ctx)
	if settings != nil && !maps.Equal(settings, c.settings) {
		return errors.New("the statement's settings differ from its transaction's; give the context of postgres.WithSettings to BeginTx")
	}
	return err
}

// setConfig returns a statement that applies settings until its transaction ends.
func setConfig(settings map[string]string) (text string, args [][]byte) {
	var calls []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, []byte(name), []byte(settings[name]))
		calls = append(calls, fmt.Sprintf("pg_catalog.set_config($%d, $%d, true)", len(args)-1, len(args)))
	}
	return "SELECT " + strings.Join(calls, ", "), args
}
