package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/pin"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// An offer is what the file's servers have now.
type offer struct {
	proxy.Definitions
	file policyops.File
	// misfit says which rules do not fit the tools that they are for.
	misfit error
}

// inspect starts the servers, reads their lists and ends them. It fails if any is down.
func inspect(ctx context.Context, file *policyfile.File) (*offer, error) {
	// Some servers have more tools for a client with roots, which only one on stdio is.
	p, err := connect(file, true)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	o := &offer{file: policyops.Of(file)}
	o.Definitions, err = p.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	if len(o.missing()) == 0 {
		o.misfit = p.Guards().Check(ctx)
	}
	return o, nil
}

func (o *offer) tool(name string) *mcp.Tool {
	if i := slices.IndexFunc(o.Tools, func(tool *mcp.Tool) bool { return tool.Name == name }); i >= 0 {
		return o.Tools[i]
	}
	return nil
}

// missing returns a line for each tool of the file that no server offers.
func (o *offer) missing() (lines []string) {
	for _, name := range o.file.Tools() {
		if o.tool(name) == nil {
			lines = append(lines, fmt.Sprintf("line %d: no server offers the tool %q", o.file.Line("tools."+name), name))
		}
	}
	return lines
}

// pins returns the lock for the tools that the file allows, and how the stored one differs.
func (o *offer) pins() (live *pin.Lock, changes []string, err error) {
	live, err = pin.New(o.Tools, o.Instructions...)
	if err != nil {
		return nil, nil, err
	}
	live = live.Only(o.file.Tools())
	stored, err := pin.Read(o.file.Pins())
	if err != nil {
		return live, stored.Diff(live), err
	}
	return live, stored.Only(o.file.Tools()).Diff(live), nil
}

func check(ctx context.Context, file *policyfile.File) error {
	o, err := inspect(ctx, file)
	if err != nil {
		return err
	}
	problems := o.missing()
	for _, reason := range o.ToolClashes {
		problems = append(problems, reason.Error())
	}
	if o.misfit != nil {
		problems = append(problems, o.misfit.Error())
	}
	if o.file.Pins() != "" {
		_, changes, err := o.pins()
		if err != nil {
			changes = []string{err.Error()}
		}
		problems = append(problems, changes...)
	}
	printLines(problems)
	if len(problems) > 0 {
		return errors.New("the file or its pins do not match the servers")
	}
	fmt.Printf("OK: the file allows %d of the servers' %d tools.\n", len(o.file.Tools()), len(o.Tools))
	return nil
}

func writePins(ctx context.Context, file *policyfile.File) error {
	lockPath := policyops.Of(file).Pins()
	if lockPath == "" {
		return errors.New(`the file names no lock file; add a line such as "pins: tools.lock"`)
	}
	o, err := inspect(ctx, file)
	if err != nil {
		return err
	}
	live, changes, err := o.pins()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; to pin everything afresh, delete the lock file", err)
	}
	printLines(slices.Concat(o.missing(), changes))
	if err == nil && len(changes) == 0 {
		fmt.Println("Nothing has changed.")
		return nil
	}
	if err := live.Write(lockPath); err != nil {
		return err
	}
	fmt.Println("Wrote", lockPath)
	return nil
}

func explain(ctx context.Context, file *policyfile.File, f *flags, tool, arguments string) error {
	o, err := inspect(ctx, file)
	if err != nil {
		return err
	}
	decision, err := o.file.Explain(ctx, policyops.TrialCall{
		Tool: tool, Definition: o.tool(tool), Arguments: json.RawMessage(arguments), Caller: f.caller, Scopes: f.scopes,
	})
	if err != nil {
		return err
	}
	fmt.Println(decision)
	return nil
}

func printLines[T any](lines []T) {
	for _, line := range lines {
		fmt.Println(line)
	}
}
