package proxy

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// Definitions is what the servers offer, before any guard. Do not edit it.
type Definitions struct {
	// Instructions has one text for each server that gives any. Clients get them
	// joined by a blank line.
	Instructions []string
	Tools        []*mcp.Tool
	Prompts      []*mcp.Prompt
	Resources    []*mcp.Resource
	Templates    []*mcp.ResourceTemplate
	// LeftOut says why other items are not offered, such as an invalid schema or
	// a name that is used twice.
	LeftOut []error
	// ToolClashes is the part of LeftOut that is about two tools with one name, or
	// about a tool whose name begins with another server's prefix.
	ToolClashes []error
	// PromptClashes is the same for prompts, by name.
	PromptClashes map[string]error

	servers map[any]string // by definition
}

// ServerOf returns the name of the server that offers one of the tools, prompts,
// resources or templates.
func (d Definitions) ServerOf(definition any) string { return d.servers[definition] }

// Started is closed once every server has started or failed to, for the first time.
func (p *Proxy) Started() <-chan struct{} { return p.tried }

// Definitions waits until every server has started or failed to. It returns an
// error that names each one that is down.
func (p *Proxy) Definitions(ctx context.Context) (Definitions, error) {
	p.start()
	var errs []error
	for _, b := range p.backends {
		b.awaitFirstAttempt(ctx)
		if _, err := b.Offer(); err != nil {
			errs = append(errs, fmt.Errorf("server %q: %w", b.Name, err))
		}
	}
	if len(errs) > 0 {
		return Definitions{}, errors.Join(errs...)
	}
	p.readAllLists(ctx)
	c := p.catalog.Load()
	d := Definitions{
		Instructions:  c.instructions,
		Tools:         definitions(c, host.Tools),
		Prompts:       definitions(c, host.Prompts),
		Resources:     definitions(c, host.Resources),
		Templates:     definitions(c, host.Templates),
		LeftOut:       c.leftOut,
		PromptClashes: map[string]error{},
		servers:       c.servers(),
	}
	for _, found := range c.clashes[host.Tools.Kind] {
		d.ToolClashes = append(d.ToolClashes, found.problem)
	}
	for _, found := range c.clashes[host.Prompts.Kind] {
		d.PromptClashes[found.name] = found.problem
	}
	return d, nil
}
