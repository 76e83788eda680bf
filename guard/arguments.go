package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/argpath"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/json/strictjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
	"github.com/mcpguard/mcpguard/internal/text"
)

// arguments are the other forms of Call.Arguments.
type arguments struct {
	schema *schema.Schema // of Call.Tool
	// sent has the top level as the caller sent it, before any guard took or added anything.
	sent map[string]any
	// given and raw are what the handler gets.
	given map[string]any
	raw   json.RawMessage
	// written is Call.Arguments before its paths were made absolute for another program.
	written map[string]any
	// undefaulted is given before any default was added to it.
	undefaulted map[string]any
}

// parse reads the arguments once for all guards, and returns a request from
// which any handler reads the same values.
func (r *round) parse(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolRequest, error) {
	if err := r.try(core, func() error { return r.readArguments(ctx, req.Params.Arguments) }); err != nil {
		return nil, err
	}
	return withParams(req, func(params *mcp.CallToolParamsRaw) { params.Arguments = r.arguments.raw }), nil
}

func (r *round) readArguments(ctx context.Context, raw json.RawMessage) error {
	handlers := r.tool.inspect().handlers
	seen := r.arguments.schema
	bigIntegers := r.route.has(func(s *step) bool { return s.parse != nil && s.parse.bigIntegers })
	sent, respelled, err := decodeArguments(ctx, raw, r.options, bigIntegers)
	if err != nil {
		return err
	}
	given, rewritten, err := r.rewrite(ctx, sent, handlers, seen)
	if err != nil {
		return err
	}

	// A preview's decoder ignores letter case, and a typed handler's does not.
	err = handlers.Twins(given, r.route.hasTrait(asks))
	if err == nil && seen != handlers {
		err = seen.Twins(given, false)
	}
	if err != nil {
		return malformed(err)
	}

	withDefaults, err := fillInDefaults(r.asServerMayRead(ctx, given), handlers, seen)
	if err != nil {
		return err
	}
	undefaulted := given
	given, completed := handlers.CopyDefaults(given, withDefaults, r.route.defaultsToSend(r.call.Name()))
	if respelled || rewritten || completed {
		raw, err = rawjson.Marshal(given)
		if err != nil {
			return err
		}
	}
	if r.arguments.sent != nil {
		sent, r.argumentsEdited = r.arguments.sent, true // these are a wrapper's
	}
	r.call.Arguments, r.arguments = withDefaults, arguments{schema: seen, sent: sent, given: given, raw: raw, written: withDefaults, undefaulted: undefaulted}
	return r.editForForwarding(ctx)
}

// editForForwarding ends the reading of the arguments, so that every guard sees what the server gets.
func (r *round) editForForwarding(ctx context.Context) (err error) {
	var edits []argpath.Edit
	for _, s := range r.route {
		if s.parse != nil && s.parse.forward != nil {
			edits = append(edits, s.parse.forward(ctx, r.call.Name())...)
		}
	}
	given, changed := argpath.Apply(r.arguments.given, edits)
	if !changed {
		return nil
	}
	r.arguments.given = given
	r.call.Arguments, _ = argpath.Apply(r.call.Arguments, edits)
	r.arguments.raw, err = argpath.ApplyToJSON(r.arguments.raw, edits)
	return err
}

// asServerMayRead adds the defaults of required arguments behind a proxy. There the
// server decides whether such a call is complete, so the guards judge the one that it
// may run. A handler in process relies on validation to refuse it.
func (r *round) asServerMayRead(ctx context.Context, given map[string]any) map[string]any {
	if host.ServerOf(ctx) == "" {
		return given
	}
	return r.tool.inspect().handlers.WithRequiredDefaults(given)
}

// fillInDefaults refuses to go without an argument for which the caller was shown
// another default than the handler has.
func fillInDefaults(given map[string]any, handlers, seen *schema.Schema) (map[string]any, error) {
	filled := handlers.WithDefaults(given)
	if seen == handlers {
		return filled, nil
	}
	filled, expected := seen.WithDefaults(filled), handlers.WithDefaults(seen.WithDefaults(given))
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if !reflect.DeepEqual(filled[name], expected[name]) {
			message := fmt.Sprintf("Correct the arguments and call again: send %s in full, since the tool does not use the default that is listed.", text.Name(name))
			return nil, &Refusal{Code: CodeInvalidArguments, Message: message}
		}
	}
	return filled, nil
}

// decodeArguments refuses what is past the limits or could be read in two ways.
func decodeArguments(ctx context.Context, raw json.RawMessage, limits Options, bigIntegers bool) (_ map[string]any, respelled bool, _ error) {
	if len(raw) > limits.MaxArgumentBytes {
		return nil, false, tooLarge("The arguments are %d bytes long; send at most %d.", len(raw), limits.MaxArgumentBytes)
	}
	opts := limits.forDecoder()
	opts.BigIntegers = bigIntegers
	decoded, respelled, err := memory.DecodeArguments(ctx, raw, opts)
	switch {
	case err == nil:
		return decoded, respelled, nil
	case errors.Is(err, memory.ErrBusy):
		return nil, false, noMemory()
	case errors.Is(err, strictjson.ErrTooDeep):
		return nil, false, tooLarge("The arguments are nested too deeply; use at most %d levels.", limits.MaxArgumentDepth)
	case errors.Is(err, strictjson.ErrTooMany):
		return nil, false, tooLarge("The arguments hold too many values; send at most %d, and at most half as many objects.", limits.MaxArgumentValues)
	}
	return nil, false, malformed(err)
}

func (o Options) forDecoder() strictjson.Options {
	return strictjson.Options{MaxDepth: o.MaxArgumentDepth, MaxValues: o.MaxArgumentValues}
}

func noMemory() *Refusal {
	return &Refusal{Code: CodeBusy, Message: "Too many calls with large arguments are running; retry when one has finished."}
}

func tooLarge(format string, args ...any) *Refusal {
	return &Refusal{Code: CodeArgumentsTooLarge, Message: fmt.Sprintf(format, args...)}
}

func malformed(cause error) *Refusal {
	return &Refusal{Code: CodeMalformedArguments, Message: "The arguments cannot be read safely because " + cause.Error() + "; correct that and call again."}
}

// rewrite applies the guards' edits. The arguments that guards own are out of the
// way meanwhile, and come back only in a spelling that the tool declares.
func (r *round) rewrite(ctx context.Context, sent map[string]any, handlers, seen *schema.Schema) (given map[string]any, changed bool, _ error) {
	if !r.route.has(func(s *step) bool { return s.parse != nil }) {
		return sent, false, nil
	}
	given, declared := map[string]any{}, map[string]any{}
	for key, value := range sent {
		own := r.route.ownArgumentLike(key)
		switch {
		case own == "":
			given[key] = value
		case handlers.Declares(key) || handlers.Declares(own):
			declared[key] = value // a twin of a declared name is refused later
		default:
			changed = true
		}
	}
	for _, s := range r.route {
		if s.parse == nil || s.parse.rewrite == nil {
			continue
		}
		edited, err := s.parse.rewrite(ctx, seen, given, r.options)
		if err != nil {
			return nil, false, err
		}
		changed = changed || edited
	}
	maps.Copy(given, declared)
	return given, changed, nil
}

// ownArgumentLike returns the guard's argument that key spells in any letter case, or "".
func (r route) ownArgumentLike(key string) string {
	for _, s := range r {
		if s.parse != nil && s.parse.own != "" && strings.EqualFold(key, s.parse.own) {
			return s.parse.own
		}
	}
	return ""
}

func (r route) defaultsToSend(tool string) (paths []argpath.Path) {
	for _, s := range r {
		if s.parse != nil && s.parse.sendDefaults != nil {
			paths = append(paths, s.parse.sendDefaults(tool)...)
		}
	}
	return paths
}

// advertise returns the tool as it is listed, with the arguments that guards own.
func (r route) advertise(tool *mcp.Tool) (*mcp.Tool, error) {
	added := map[string]json.RawMessage{}
	for _, s := range r {
		if s.parse != nil && s.parse.ownSchema != nil {
			added[s.parse.own] = s.parse.ownSchema
		}
	}
	if len(added) == 0 {
		return tool, nil
	}
	s, err := schema.Parse(tool.InputSchema)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(added, func(name string, _ json.RawMessage) bool { return s.Declares(name) })
	if len(added) == 0 {
		return tool, nil
	}
	listed := *tool
	listed.InputSchema, err = withProperties(s, added)
	return &listed, err
}

func withProperties(s *schema.Schema, added map[string]json.RawMessage) (json.RawMessage, error) {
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
	encoded, err := rawjson.Marshal(added)
	if err != nil {
		return nil, err
	}
	keywords["properties"] = encoded
	return rawjson.Marshal(keywords)
}
