// Package setup is the inside of guard.Guard. With it, this module's own packages
// put things into a list of guards that users have no need for.
package setup

import (
	"context"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A Guard is a list of parts. guard.Guard is defined as this type.
type Guard struct{ parts []Part }

// anyGuard lets the functions below take and return a guard.Guard, which this
// package cannot name.
type anyGuard interface{ ~struct{ parts []Part } }

// A Part is one of the types below, or a step of package guard.
type Part interface{ IsPart() }

// Of returns a guard with these parts.
func Of[G anyGuard](parts ...Part) G { return G(Guard{parts}) }

// Parts returns a guard's parts, or nil for the zero Guard.
func Parts[G anyGuard](g G) []Part { return Guard(g).parts }

// A Fault fails the set-up.
type Fault struct {
	Name  string // of the guard
	Cause error
}

// Faulty returns the guard of a constructor that was given something it cannot work with.
func Faulty[G anyGuard](name string, cause error) G { return Of[G](Fault{name, cause}) }

// On takes the place of the go-sdk server that guard.Protect and guard.Install take.
type On struct{ Host host.Host }

// Owners tells a proxy which server to take where several list one name.
type Owners host.Owners

// Terms say how a call is approved.
type Terms struct {
	Who     confirm.Approver
	Store   confirm.Store
	Timeout time.Duration
	// Message is the server's own reason to ask, if it gives one.
	Message string
	// Queued says that the running call goes to a queue. That can depend on its client.
	Queued bool
}

// A Preview belongs to a guard.Tool that shows what its calls would do, and that
// must not run unapproved.
type Preview struct {
	// Make returns the preview of the running call.
	Make func(context.Context, Terms) (confirm.Preview, error)
	// Declined is called when the approver has said no to it.
	Declined func(context.Context, Terms)
	// Terms apply if they are Fixed, or if the server names no Approver for the tool.
	Terms Terms
	Fixed bool
}

// An Approver gives the terms for a tool that has a Preview. It is not called for others.
type Approver func() (Terms, error)

// Marked is a guard with something more that is known of its steps.
type Marked struct {
	Guard Guard
	Label Label
	// Name, if set, takes the place of the guard's own.
	Name string
	// OnlyWarns leaves a tool in use whose definition fails its check.
	OnlyWarns bool
	// RaisesNoConcern says that it never calls guard.NeedApproval.
	RaisesNoConcern bool
	// ForTools keeps it from resources and prompts, unless it is listed for those.
	ForTools bool
	// ForPrompts points it at prompts alone. Unlike guard.Prompts, that does not open them.
	ForPrompts bool
	// ClosesNothing keeps it from closing the resources, prompts and methods that no guard names.
	ClosesNothing bool
	// HidesAll says that it is a view which shows nothing.
	HidesAll bool
	// YieldsToPreview leaves it out for a tool whose Preview an Approver asks about.
	YieldsToPreview bool
}

// WithoutConcerns marks a guard that never calls guard.NeedApproval, so that a
// guard.ConfirmConcerns which has nothing else to wait for is found at set-up.
func WithoutConcerns[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), RaisesNoConcern: true}) }

// ForTools marks a guard that describes what tools do, and so cannot judge a read.
func ForTools[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), ForTools: true}) }

// ForPrompts marks a view that judges those prompts which something else opens.
func ForPrompts[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), ForPrompts: true}) }

// WithoutClosing marks a guard that stays in force while the rest of a policy is only tried.
func WithoutClosing[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), ClosesNothing: true}) }

// HidingAll marks a view that shows nothing, so that a proxy need not read what it is for.
func HidingAll[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), HidesAll: true}) }

// UnlessPreviewed marks a confirmation that a tool's own Preview takes the place of.
func UnlessPreviewed[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), YieldsToPreview: true}) }

// Named gives a guard another name.
func Named[G anyGuard](name string, g G) G { return Of[G](Marked{Guard: Guard(g), Name: name}) }

// OnlyWarning marks a guard.CheckTools whose error fails a check, and nothing else.
func OnlyWarning[G anyGuard](g G) G { return Of[G](Marked{Guard: Guard(g), OnlyWarns: true}) }

// A Label comes back with the refusals, failures and outcomes that a guard gives.
type Label struct{ text string }

func (l Label) labelText() string { return l.text }

// Labeled gives a guard a label.
func Labeled[G anyGuard](text string, g G) G {
	return Of[G](Marked{Guard: Guard(g), Label: Label{text}})
}

// LabelOf returns the label of a guard.Refusal, a guard.Failure or a guard.Outcome, or "".
func LabelOf(of interface{ labelText() string }) string { return of.labelText() }

// IsPart implements [Part].
func (Fault) IsPart() {}

// IsPart implements [Part].
func (On) IsPart() {}

// IsPart implements [Part].
func (Owners) IsPart() {}

// IsPart implements [Part].
func (Preview) IsPart() {}

// IsPart implements [Part].
func (Approver) IsPart() {}

// IsPart implements [Part].
func (Marked) IsPart() {}
