package sqltools

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
)

// Caller returns who the Set's tools would answer in the running call, for other
// tools that use the same Reader. See [readonly.WithCaller].
func (s *Set) Caller(ctx context.Context) (readonly.Caller, error) {
	call := guard.CallFrom(ctx)
	if call == nil {
		return readonly.Caller{}, errors.New("sqltools: no guarded call is running")
	}
	return s.callerOf(ctx, call)
}

// InputSchema returns the JSON Schema of the tool's arguments.
func (t Tool) InputSchema() (json.RawMessage, error) {
	d, err := t.definition()
	return json.RawMessage(d.input), err
}
