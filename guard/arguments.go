package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/json/strictjson"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

// parsedArguments are the other forms of Call.Arguments.
type parsedArguments struct {
	schema *schema.Schema // of Call.Tool
	// sent has the top level as the caller sent it, before any guard took or added anything.
	sent    map[string]any
	given   map[string]any  // before defaults
	visible map[string]any  // without the defaults of properties that a view took away
	raw     json.RawMessage // as the handler gets them
}

// parse reads the arguments once for all guards, and returns a request from
// which any handler reads the same values.
func (r *round) parse(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolRequest, error) {
	registered, err := r.schemas.of(r.registered)
	seen := registered
	if err == nil && r.call.Tool != r.registered {
		seen, err = schema.Parse(r.call.Tool.InputSchema)
	}
	if err != nil {
		return nil, fmt.Errorf("input schema: %w", err)
	}
	raw, parsed := req.Params.Arguments, &r.call.parsed
	given, rewritten, err := r.decode(ctx, raw)
	if err != nil {
		return nil, err
	}
	if parsed.sent == nil {
		parsed.sent = given
	}
	if rewrites := r.rewrites(); len(r.route.owned)+len(rewrites) > 0 {
		given = maps.Clone(given)
		rewritten = r.route.rewrite(given, rewrites, registered, seen) || rewritten
	}
	// A preview's decoder ignores letter case, and a typed handler's does not.
	err = registered.Twins(given, r.route.preview != "")
	if err == nil && seen != registered {
		err = seen.Twins(given, false)
	}
	if err != nil {
		return nil, malformed(err)
	}
	// Written into the arguments, defaults reach raw handlers as they do typed ones.
	visible, defaulted := seen.WithDefaults(given, nil)
	arguments := visible
	if seen != registered {
		visible, _ = registered.WithDefaults(visible, seen)
		arguments, _ = registered.WithDefaults(visible, nil)
		defaulted = true
	}
	if rewritten || defaulted {
		if raw, err = rawjson.Marshal(arguments); err != nil {
			return nil, err
		}
		req = withParams(req, func(params *mcp.CallToolParamsRaw) { params.Arguments = raw })
	}
	r.call.Arguments, parsed.given, parsed.visible, parsed.raw, parsed.schema = arguments, given, visible, raw, seen
	return req, nil
}

func (r *round) decode(ctx context.Context, raw json.RawMessage) (arguments map[string]any, rewritten bool, err error) {
	_, bigIntegers := r.registered.InputSchema.(bigIntegerSchema)
	// What an enclosing Install admitted may hold the schema's own defaults.
	admitted := r.call.parsed.raw != nil && bytes.Equal(raw, r.call.parsed.raw)
	return r.call.parsed.decode(ctx, raw, r.limits, bigIntegers || admitted || r.route.bigIntegers)
}

// decode refuses what is past the limits or could be read in two ways.
func (p *parsedArguments) decode(ctx context.Context, raw json.RawMessage, limits Options, bigIntegers bool) (arguments map[string]any, rewritten bool, err error) {
	tooLarge := func(format string, args ...any) error {
		return &Refusal{Code: CodeArgumentsTooLarge, Message: fmt.Sprintf(format, args...)}
	}
	if len(raw) > limits.MaxArgumentBytes {
		return nil, false, tooLarge("The arguments are %d bytes long; send at most %d.", len(raw), limits.MaxArgumentBytes)
	}
	opts := strictjson.Options{MaxDepth: limits.MaxArgumentDepth, MaxValues: limits.MaxArgumentValues, BigIntegers: bigIntegers}
	arguments, rewritten, err = memory.DecodeArguments(ctx, raw, opts)
	switch {
	case errors.Is(err, memory.ErrBusy):
		err = &Refusal{Code: CodeBusy, Message: "Too many calls with large arguments are running; retry when one has finished."}
	case errors.Is(err, strictjson.ErrTooDeep):
		err = tooLarge("The arguments are nested too deeply; use at most %d levels.", limits.MaxArgumentDepth)
	case errors.Is(err, strictjson.ErrTooMany):
		err = tooLarge("The arguments hold too many values; send at most %d, and at most half as many objects.", limits.MaxArgumentValues)
	case err != nil && !isOurs(err):
		err = malformed(err)
	}
	return arguments, rewritten, err
}

func malformed(cause error) *Refusal {
	return &Refusal{Code: CodeMalformedArguments, Message: "The arguments cannot be read safely because " + cause.Error() + "; correct that and call again."}
}

// rewrites includes those of a Tool under this Install, or the guards here would
// judge other values than its handler gets.
func (r *round) rewrites() []named[rewriteFunc] {
	if r.inner == nil {
		return r.route.rewrites
	}
	return slices.Concat(r.route.rewrites, r.inner.current().routeFor(tools, r.call.Name()).rewrites)
}

// rewrite applies the guards' edits. The arguments that guards own are out of the
// way meanwhile, and come back only in a spelling that the tool declares.
func (r *route) rewrite(arguments map[string]any, rewrites []named[rewriteFunc], registered, seen *schema.Schema) (changed bool) {
	declared := map[string]any{}
	for _, own := range r.owned {
		for key, value := range arguments {
			if !strings.EqualFold(key, own.name) {
				continue
			}
			delete(arguments, key)
			if registered.Declares(key) || registered.Declares(own.name) {
				declared[key] = value // a twin of a declared name is refused later
			} else {
				changed = true
			}
		}
	}
	for _, rewrite := range rewrites {
		changed = rewrite.do(seen, arguments) || changed
	}
	maps.Copy(arguments, declared)
	return changed
}

// advertise returns the tool as it is listed, with the arguments that guards own.
func (r *route) advertise(tool *mcp.Tool, schemas *schemaCache) (*mcp.Tool, error) {
	if !slices.ContainsFunc(r.owned, func(own ownArgument) bool { return own.property != nil }) {
		return tool, nil
	}
	s, err := schemas.of(tool)
	if err != nil {
		return nil, err
	}
	added := map[string]json.RawMessage{}
	for _, own := range r.owned {
		if own.property != nil && !s.Declares(own.name) {
			added[own.name] = own.property
		}
	}
	if len(added) == 0 {
		return tool, nil
	}
	var keywords, properties map[string]json.RawMessage
	if err := json.Unmarshal([]byte(s.Text), &keywords); err != nil || keywords == nil {
		return nil, errors.New("the input schema is not an object")
	}
	if declared, ok := keywords["properties"]; ok {
		if err := json.Unmarshal(declared, &properties); err != nil {
			return nil, fmt.Errorf("the input schema's properties: %w", err)
		}
	}
	maps.Copy(added, properties)
	if keywords["properties"], err = rawjson.Marshal(added); err != nil {
		return nil, err
	}
	listed := *tool
	listed.InputSchema, err = rawjson.Marshal(keywords)
	return &listed, err
}
