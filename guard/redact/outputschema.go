package redact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

// outputSchemas keeps validators by the text of their schema.
type outputSchemas struct {
	mu         sync.Mutex
	validators map[string]schema.Validator
}

// maxOutputSchemas bounds the memory for a server that keeps inventing tools.
const maxOutputSchemas = 1024

// check returns an error if result misses the tool's output schema. The error is
// logged, so it quotes nothing of the result.
func (o *outputSchemas) check(ctx context.Context, tool *mcp.Tool, result mcp.Result) error {
	toolResult, _ := result.(*mcp.CallToolResult)
	if toolResult == nil || toolResult.StructuredContent == nil || tool == nil || tool.OutputSchema == nil {
		return nil
	}
	validate, err := o.validator(tool.OutputSchema)
	if err != nil {
		return fmt.Errorf("output schema: %w", err)
	}
	value, release, err := memory.DecodeResult(ctx, toolResult.StructuredContent)
	if err != nil {
		return fmt.Errorf("checking the output schema: %w", err)
	}
	defer release()
	problems, err := validate(ctx, value)
	if err == nil && len(problems) > 0 {
		err = errors.New("the redacted result does not fit the tool's output schema")
	}
	return err
}

func (o *outputSchemas) validator(source any) (schema.Validator, error) {
	key, err := json.Marshal(source)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if validate := o.validators[string(key)]; validate != nil {
		return validate, nil
	}
	parsed, err := schema.Parse(source)
	if err != nil {
		return nil, err
	}
	validate, err := parsed.Compile()
	if o.validators == nil || len(o.validators) >= maxOutputSchemas {
		o.validators = map[string]schema.Validator{}
	}
	o.validators[string(key)] = validate
	return validate, err
}
