// Package cli is what the programs gateway and dbserver share. Each has its
// commands in a folder here, and its main under examples.
package cli

import (
	"context"
	"flag"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/policyfile"
)

// A ServeFunc serves a guarded server until ctx ends: on HTTP at addr, or on stdio
// if that is empty. file may be nil.
type ServeFunc func(ctx context.Context, server *mcp.Server, file *policyfile.File, addr string) error

// ParseFlags parses the program's flags, which may stand anywhere in args, and
// returns the words between them. A bad flag ends the program.
func ParseFlags(args []string) (words []string) {
	for {
		// Package flag stops at each word.
		_ = flag.CommandLine.Parse(args)
		if flag.NArg() == 0 {
			return words
		}
		words = append(words, flag.Arg(0))
		args = flag.Args()[1:]
	}
}
