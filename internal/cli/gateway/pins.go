package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/mcpguard/mcpguard/guard/pin"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

// lock returns the pins of all that the servers offer.
func (o *offer) lock() (*pin.Lock, error) {
	return pin.From(pin.Offer{Tools: o.Tools, Prompts: o.Prompts, Instructions: o.Instructions, ServerOf: o.ServerOf})
}

// locks returns the stored lock and the live one, for what the file allows. If the
// stored one cannot be read, it is nil and live is not.
func (o *offer) locks() (stored, live *pin.Lock, err error) {
	allowed := func(l *pin.Lock) *pin.Lock { return l.Only(o.file.Tools()).OnlyPrompts(o.file.Prompts()) }
	live, err = o.lock()
	if err != nil {
		return nil, nil, err
	}
	stored, err = pin.Read(o.file.Pins())
	if err != nil {
		return nil, allowed(live), err
	}
	return allowed(stored), allowed(live), nil
}

// pins returns the lock for what the file allows, and how the stored one differs.
func (o *offer) pins() (live *pin.Lock, changes []string, err error) {
	stored, live, err := o.locks()
	if live == nil {
		return nil, nil, err
	}
	return live, stored.Diff(live), err
}

// pinGaps returns a warning for each thing that the lock file leaves open.
func (o *offer) pinGaps() (lines []string) {
	if o.file.Pins() == "" {
		return nil
	}
	stored, live, err := o.locks()
	if err != nil {
		return nil // pins reports it
	}
	for _, gap := range stored.Gaps(live) {
		lines = append(lines, fmt.Sprintf(`%s: %s; "gateway pin" upgrades the file`, filepath.Base(o.file.Pins()), gap))
	}
	return lines
}

// promptClashes returns a line for each prompt of the file whose name servers compete for.
func (o *offer) promptClashes() (lines []string) {
	for _, name := range o.file.Prompts() {
		if problem := o.PromptClashes[name]; problem != nil {
			lines = append(lines, problem.Error())
		}
	}
	return lines
}

func (f *flags) writePins(ctx context.Context, file *policyfile.File) error {
	lockPath := policyops.Of(file).Pins()
	if lockPath == "" {
		return errors.New(`the file names no lock file; add a line such as "pins: tools.lock"`)
	}
	o, err := f.inspect(ctx, file)
	if err != nil {
		return err
	}
	stored, live, err := o.locks()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; to pin everything afresh, delete the lock file", err)
	}
	changes := slices.Concat(stored.Diff(live), stored.Additions(live))
	printLines(slices.Concat(o.missing(), changes))
	if err == nil && len(changes) == 0 && len(stored.Gaps(live)) == 0 {
		fmt.Println("Nothing has changed.")
		return nil
	}
	if err := live.Write(lockPath); err != nil {
		return err
	}
	fmt.Println("Wrote", lockPath)
	return nil
}
