package gateway

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

func (f *flags) check(ctx context.Context, file *policyfile.File) error {
	// These come first, ahead of whatever the servers have to say as they start.
	faults := policyops.Of(file).Faults(ctx)
	printLines(faults)
	o, err := f.inspect(ctx, file)
	if err != nil {
		return err
	}
	problems := slices.Concat(o.pinProblems(), o.missing(), o.promptClashes(), o.misfits(), o.waysRound())
	printLines(problems)
	printLines(slices.Concat(o.pinGaps(), o.awkwardNames()))
	switch {
	case len(faults) > 0:
		return errors.New("the gateway could not serve under this file")
	case len(problems) > 0:
		return errors.New("the rules or the pins need the changes above")
	}
	fmt.Printf("OK: the file allows %d of the servers' %d tools.\n", len(o.file.Tools()), len(o.Tools))
	return nil
}

func (o *offer) pinProblems() []string {
	if o.file.Pins() == "" {
		return nil
	}
	_, changes, err := o.pins()
	if err != nil {
		changes = []string{err.Error()}
	}
	if len(changes) > 0 {
		changes = append(changes, `If the servers are as they should be, "gateway pin" pins them.`)
	}
	return changes
}

// portableName is what all the large model APIs take. MCP allows more, but clients pass names on.
var portableName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// awkwardNames returns a warning for each tool of the file that some clients cannot use.
func (o *offer) awkwardNames() (lines []string) {
	for _, name := range o.file.Tools() {
		if o.tool(name) != nil && !portableName.MatchString(name) {
			lines = append(lines, fmt.Sprintf("line %d: warning: many clients reject the name %q; they take at most 64 letters, digits, _ and -, the server's prefix included",
				o.file.Line("tools."+name), name))
		}
	}
	return lines
}

func (o *offer) misfits() (lines []string) {
	for _, reason := range o.ToolClashes {
		lines = append(lines, reason.Error())
	}
	if o.misfit != nil {
		lines = append(lines, o.misfit.Error())
	}
	return lines
}

func (o *offer) waysRound() (lines []string) {
	for _, server := range o.file.Servers() {
		offered := policyops.Offer{Name: server.Name, Tools: offeredBy(o, server.Name, o.Tools)}
		for _, resource := range offeredBy(o, server.Name, o.Resources) {
			offered.Resources = append(offered.Resources, resource.URI)
		}
		for _, template := range offeredBy(o, server.Name, o.Templates) {
			offered.Templates = append(offered.Templates, template.URITemplate)
		}
		offered.GetsAnyURI = len(offered.Resources)+len(offered.Templates) == len(o.Resources)+len(o.Templates)
		lines = append(lines, o.file.WaysRound(offered)...)
	}
	return lines
}

func offeredBy[T any](o *offer, server string, definitions []*T) []*T {
	return slices.DeleteFunc(slices.Clone(definitions), func(definition *T) bool { return o.ServerOf(definition) != server })
}
